"""The server: its routes, its errors, and running it."""

import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from starlette.requests import ClientDisconnect

from earmark import __version__
from earmark.errors import EarmarkError, UsageError, WriteError
from earmark.inference.classifier import Classifier
from earmark.inference.detector import DetectOptions
from earmark.messages import log, printable
from earmark.outputs.owner import OutputConflict
from earmark.server.api import api_routes
from earmark.server.decisions import Detection, Verdict
from earmark.server.guard import Guard, is_loopback
from earmark.server.playback import PlaybackCache
from earmark.server.review import Review
from earmark.server.static_files import PageFiles

_STATIC = Path(__file__).with_name("static")
Seconds = Annotated[float, Query(ge=0, le=1e8)]


@dataclass(frozen=True)
class Decision:
    """A detection as the page showed it, and what the user said about it."""

    path: str
    start: float
    end: float
    detected: str
    verdict: Verdict
    label: str | None = None

    @property
    def detection(self) -> Detection:
        """The detection that the decision is about."""
        return Detection(self.path, self.start, self.end, self.detected)


def create_app(
    classifier: Classifier,
    folder: Path | None = None,
    *,
    reviews: Path | None = None,
    options: DetectOptions | None = None,
    host: str = "127.0.0.1",
    max_upload_mb: float = 2000,
) -> FastAPI:
    """Build the page and the JSON API.

    Args:
        classifier: The model to serve.
        folder: Recordings to search and review, if any.
        reviews: The table for decisions. By default, `reviews.csv` in `folder`.
        options: How to detect events.
        host: The address that will be listened on, which decides the host names that are accepted.
        max_upload_mb: The largest request body, in megabytes.

    Raises:
        EarmarkError: The options, the folder or the table cannot be used.
    """
    options = options or DetectOptions()
    options.thresholds(classifier.info)
    if reviews and folder is None:
        raise UsageError("--reviews needs a FOLDER to review.")
    review = None
    if folder is not None:
        review = Review(classifier, folder, reviews or folder / "reviews.csv", options)
    scratch = tempfile.TemporaryDirectory(prefix="earmark-")
    playback = PlaybackCache(Path(scratch.name), classifier.info, options.channel)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with scratch:
            if review:
                review.start()
            yield
            if review:
                review.stop()

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="earmark", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.add_middleware(Guard, host=host, max_bytes=round(1e6 * max_upload_mb))
    for kind, status in (
        (OutputConflict, 409),
        (WriteError, 507),
        (UsageError, 400),
        (EarmarkError, 422),
        (ClientDisconnect, 400),
        (OSError, 507),
    ):
        app.add_exception_handler(kind, _answer_with(status))
    app.include_router(api_routes(classifier, options, Path(scratch.name), playback))
    app.include_router(_page_routes(review, playback), include_in_schema=False)
    app.mount("/static", PageFiles(directory=_STATIC))
    return app


def _answer_with(status: int) -> Any:
    async def answer(_: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": printable(str(error))}, status)

    return answer


def _page_routes(review: Review | None, playback: PlaybackCache) -> APIRouter:
    router = APIRouter()

    def reviewing() -> Review:
        if review is None:
            raise UsageError("To review a folder, start with: earmark serve FOLDER -m MODEL")
        return review

    def excerpt(
        start: Seconds, end: Seconds, tape: str = "", recording: str | None = None
    ) -> tuple[Path | str, float, float]:
        if end <= start:
            raise UsageError("The end must come after the start.")
        return tape if recording is None else reviewing().file(recording), start, end

    @router.get("/")
    def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", media_type="text/html")

    @router.get("/spectrogram")
    def spectrogram(
        part: Annotated[tuple[Path | str, float, float], Depends(excerpt)],
        columns: Annotated[int, Query(ge=1, le=2000)] = 1000,
    ) -> Response:
        return Response(playback.spectrogram(*part, columns), media_type="image/png")

    @router.get("/sound")
    def sound(part: Annotated[tuple[Path | str, float, float], Depends(excerpt)]) -> Response:
        return Response(playback.sound(*part), media_type="audio/wav")

    @router.get("/review")
    def waiting(
        label: str | None = None,
        order: Literal["least", "most"] = "least",
        skip: Annotated[int, Query(ge=0)] = 0,
    ) -> JSONResponse:
        return JSONResponse(review and review.page(label or None, order == "least", skip, size=8))

    @router.post("/review/decide")
    def decide(decision: Decision) -> None:
        reviewing().decide(decision.detection, decision.verdict, decision.label)

    @router.post("/review/undo")
    def undo(decision: Decision) -> None:
        reviewing().undo(decision.detection, decision.verdict)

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
