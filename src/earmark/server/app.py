"""The server: its routes, its errors, and running it."""

import socket
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from starlette.requests import ClientDisconnect

from earmark import __version__
from earmark.audio.decode import MAX_RATE
from earmark.audio.find import AUDIO_SUFFIXES
from earmark.errors import EarmarkError, UsageError, WriteError, first_line
from earmark.inference.classifier import MODEL_FILE, Classifier
from earmark.inference.detector import DetectOptions
from earmark.messages import log, printable
from earmark.outputs.owner import OutputConflict
from earmark.server.api import api_routes
from earmark.server.example_search import ExampleSearch
from earmark.server.guard import Guard, is_loopback
from earmark.server.playback import PlaybackCache
from earmark.server.review import NewClassError, Review
from earmark.server.review_routes import review_routes
from earmark.server.search_routes import search_routes
from earmark.server.static_files import PageFiles
from earmark.server.survey_routes import survey_routes
from earmark.surveys.decisions import MARGIN_S, REVIEWS

_STATIC = Path(__file__).with_name("static")
Seconds = Annotated[float, Query(ge=0, le=1e8)]
_Source = tuple[PlaybackCache, Path | str]
_Excerpt = tuple[PlaybackCache, Path | str, float, float]


def create_app(
    classifier: Classifier,
    folder: Path | None = None,
    *,
    reviews: Path | None = None,
    options: DetectOptions | None = None,
    host: str = "127.0.0.1",
    max_upload_mb: float = 2000,
    encoding: str | None = None,
) -> FastAPI:
    """Build the page and the JSON API.

    Args:
        classifier: The model to serve.
        folder: Recordings to search and review, if any.
        reviews: The table for decisions. By default, `reviews.csv` in `folder`.
        options: How to detect events.
        host: The address that will be listened on, which decides the host names that are accepted.
        max_upload_mb: The largest request body, in megabytes.
        encoding: The code page of the table, if it is not Unicode.

    Raises:
        EarmarkError: The options, the folder or the table cannot be used.
    """
    options = options or DetectOptions()
    options.thresholds(classifier.info)
    if (reviews or encoding) and folder is None:
        raise UsageError(f"--{'reviews' if reviews else 'encoding'} needs a FOLDER to review.")
    review = None
    if folder is not None:
        review = Review(classifier, folder, reviews or folder / REVIEWS, options, encoding)
    scratch = tempfile.TemporaryDirectory(prefix="earmark-")
    playback = PlaybackCache(Path(scratch.name), classifier.info, options.channel)
    search = ExampleSearch(review, Path(scratch.name), encoding) if review else None
    # A search shows all of each recording's band, whatever the served model hears.
    full_band = replace(classifier.info, sample_rate=MAX_RATE, needed_hz=0.0)
    search_playback = PlaybackCache(Path(scratch.name), full_band, options.channel)

    def reviewing() -> Review:
        if review is None:
            raise UsageError("To review a folder, start with: earmark serve FOLDER -m MODEL")
        return review

    def searching() -> ExampleSearch:
        if search is None:
            raise UsageError("To search a folder, start with: earmark serve FOLDER")
        return search

    def located(
        upload: str = "", recording: str | None = None, searched: str | None = None
    ) -> _Source:
        if searched is not None:
            return search_playback, searching().file(searched)
        return playback, upload if recording is None else reviewing().file(recording)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with scratch:
            if review:
                review.start()
            yield
            if review and search:
                review.stop()
                search.stop()

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="earmark", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None
    )
    max_bytes = round(1e6 * max_upload_mb)
    app.add_middleware(Guard, host=host, max_bytes=max_bytes)
    for kind, status in (
        (OutputConflict, 409),
        (NewClassError, 404),
        (WriteError, 507),
        (UsageError, 400),
        (EarmarkError, 422),
        (ClientDisconnect, 400),
        (OSError, 507),
    ):
        app.add_exception_handler(kind, _answer_with(status))
    app.add_exception_handler(Exception, _answer_fault)
    app.include_router(api_routes(classifier, options, Path(scratch.name), playback))
    settings = {
        "name": _model_name(classifier),
        "kind": classifier.info.name,
        "labels": classifier.labels,
        "has_folder": review is not None,
        "max_upload_bytes": max_bytes,
        "audio_suffixes": sorted(AUDIO_SUFFIXES),
        "margin": MARGIN_S,
        "slow_down": playback.slow_down,
    }
    for router in (
        _page_routes(settings, located),
        search_routes(searching, Path(scratch.name)),
        review_routes(reviewing),
        survey_routes(reviewing),
    ):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", PageFiles(directory=_STATIC))
    return app


def _answer_with(status: int) -> Any:
    async def answer(_: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": printable(str(error))}, status)

    return answer


async def _answer_fault(_: Request, error: Exception) -> JSONResponse:
    """The server still logs the traceback."""
    cause = printable(f"{type(error).__name__}: {first_line(error)}")
    return JSONResponse({"detail": f"The server failed ({cause})."}, 500)


def _model_name(classifier: Classifier) -> str:
    """The name of its run folder or its file, without the path."""
    path = Path(classifier.name).absolute()
    return printable(path.parent.name if path.name == MODEL_FILE else path.stem)


def _page_routes(settings: dict[str, Any], located: Callable[..., _Source]) -> APIRouter:
    router = APIRouter()

    def excerpt(
        start: Seconds, end: Seconds, source: Annotated[_Source, Depends(located)]
    ) -> _Excerpt:
        if end <= start:
            raise UsageError("The end must come after the start.")
        return *source, start, end

    @router.get("/")
    def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", media_type="text/html")

    @router.get("/spectrogram")
    def spectrogram(
        part: Annotated[_Excerpt, Depends(excerpt)],
        columns: Annotated[int, Query(ge=1, le=2000)] = 1000,
    ) -> Response:
        return Response(part[0].spectrogram(*part[1:], columns), media_type="image/png")

    @router.get("/sound")
    def sound(part: Annotated[_Excerpt, Depends(excerpt)], slow: int = 1) -> Response:
        return Response(part[0].sound(*part[1:], slow > 1), media_type="audio/wav")

    @router.get("/settings")
    def page_settings() -> JSONResponse:
        return JSONResponse(settings)

    return router


def run(app: FastAPI, host: str, port: int) -> None:
    """Serve `app` at `host` and `port` until it is interrupted. Port 0 takes any free one.

    Raises:
        EarmarkError: The port cannot be opened.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise EarmarkError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Try --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not is_loopback(host):
        log.warning("There is no login: anyone who can reach this port can hear and review.")
    shown = f"[{host}]" if ":" in host else host
    log.info(f"Open http://{shown}:{listener.getsockname()[1]} in a browser. Ctrl-C stops.")
    config = uvicorn.Config(app, log_level="warning", ws="none", access_log=False)
    uvicorn.Server(config).run([listener])
