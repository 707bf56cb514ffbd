"""The JSON API, whose answers are those of the command line."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse
from pydantic_core import to_json

from earmark import __version__
from earmark.audio.clock import start_time
from earmark.audio.decode import open_recording
from earmark.inference.classifier import Classifier
from earmark.inference.detector import DetectOptions, parse_thresholds
from earmark.inference.recording_events import RecordingEvents
from earmark.inference.tasks import Prediction, PredictionTask
from earmark.outputs.event_formats import event_row
from earmark.server import batching
from earmark.server.playback import PlaybackCache, shown_top_hz
from earmark.server.uploads import OPENAPI_BODY, Upload, uploaded
from earmark.workflows.detect import DetectionTask

Name = Annotated[str | None, Query(max_length=1000, description="The file's name, for the answer.")]
Channel = Annotated[int | None, Query(ge=1, description="Use one channel, counted from 1.")]
Thresholds = Annotated[list[str] | None, Query(description="0.8, or dog=0.9; may be repeated.")]


@dataclass(frozen=True)
class EventRow:
    """One event. `start` and `end` are in seconds, and `time` is the clock time, if known."""

    path: str
    start: float
    end: float
    label: str
    confidence: float
    time: str | None


@dataclass(frozen=True)
class DetectResponse:
    """The events of a recording that lasts `duration` seconds."""

    duration: float
    events: list[EventRow]


class _QuickJSON(JSONResponse):
    """Pydantic writes the scores of many classes four times as fast as `json` does."""

    def render(self, content: Any) -> bytes:
        return to_json(content)


class _JobPool:
    """Jobs wait in the pool's own queue, so a free thread never waits for the event loop."""

    def __init__(self, threads: int) -> None:
        self.executor, self.jobs = ThreadPoolExecutor(threads), 0

    @property
    def is_idle(self) -> bool:
        """Whether the calling job is the only one, and so may use all threads."""
        return self.jobs < 2

    async def answer(self, job: Callable[[], dict[str, Any]]) -> JSONResponse:
        return _QuickJSON(await self.result(lambda: self.executor.submit(job)))

    async def result[Result](self, submit: Callable[[], Future[Result]]) -> Result:
        self.jobs += 1
        try:
            return await asyncio.wrap_future(submit())
        finally:
            self.jobs -= 1


def api_routes(
    classifier: Classifier, options: DetectOptions, scratch: Path, playback: PlaybackCache
) -> APIRouter:
    """Return the routes, which keep uploads in `scratch` and the page's audio in `playback`."""
    router, pool = APIRouter(), _JobPool(classifier.threads)
    batcher = batching.Batcher(classifier.runner, PredictionTask(options.channel), pool.executor)

    def predicted(upload: Upload, channel: int | None) -> dict[str, Any]:
        with open_recording(upload.path) as recording:
            recording.name = upload.name
            channel = channel or options.channel
            return vars(classifier.runner.run(PredictionTask(channel), recording, pool.is_idle))

    def searched(upload: Upload, chosen: DetectOptions) -> RecordingEvents:
        with open_recording(upload.path) as recording:
            recording.name = upload.name
            found, _ = classifier.runner.run(DetectionTask(chosen), recording, pool.is_idle)
        return replace(found, began=start_time(upload.path, upload.name))

    def chosen(thresholds: list[str] | None, channel: int | None) -> DetectOptions:
        own = replace(options, channel=channel or options.channel)
        if thresholds:
            common, by_class = parse_thresholds(thresholds)
            own = replace(own, threshold=common, class_thresholds=by_class)
        own.thresholds(classifier.info)
        return own

    @router.get("/health")
    async def health() -> dict[str, Any]:
        """The version, and the model that answers."""
        info = classifier.info
        model = {"model": info.name, "labels": info.labels, "sample_rate": info.sample_rate}
        return {"status": "ok", "version": __version__, **model}

    @router.post("/predict", openapi_extra=OPENAPI_BODY, response_model=Prediction)
    async def predict(request: Request, name: Name = None, channel: Channel = None) -> JSONResponse:
        """One answer for an audio file."""
        async with uploaded(request, scratch, name) as upload:
            if channel or not pool.jobs or upload.size > batching.MAX_BYTES:
                return await pool.answer(lambda: predicted(upload, channel))
            prediction = await pool.result(lambda: batcher.submit(upload.path))
            return _QuickJSON(vars(prediction) | {"path": upload.name})

    @router.post("/detect", openapi_extra=OPENAPI_BODY, response_model=DetectResponse)
    async def detect(
        request: Request, name: Name = None, channel: Channel = None, threshold: Thresholds = None
    ) -> JSONResponse:
        """The timed events of an audio file."""
        own = chosen(threshold, channel)
        async with uploaded(request, scratch, name) as upload:
            return await pool.answer(lambda: _detections(searched(upload, own)))

    @router.post("/look", include_in_schema=False)
    async def look(request: Request, name: Name = None) -> JSONResponse:
        """For the page: the events, the answer for the whole file, and a key to its audio."""

        def looked(upload: Upload) -> dict[str, Any]:
            found = searched(upload, options)
            return {
                **_detections(found),
                "answer": predicted(upload, None),
                "top_hz": shown_top_hz(classifier.info, found.sample_rate),
                "upload": playback.add_upload(upload.path),
            }

        async with uploaded(request, scratch, name) as upload:
            return await pool.answer(lambda: looked(upload))

    return router


def _detections(found: RecordingEvents) -> dict[str, Any]:
    return {"duration": found.duration_s, "events": [event_row(found, e) for e in found.events]}
