"""The requests of the page's review."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse

from earmark.server.decisions import Detection, Verdict
from earmark.server.review import Order, Review
from earmark.surveys.sampling import SAMPLE_SIZE

Size = Annotated[int, Query(ge=1, le=10_000)]


@dataclass(frozen=True)
class Answer:
    """A detection as the page showed it, and what the user said about it."""

    path: str
    start: float
    end: float
    detected: str
    verdict: Verdict
    label: str | None = None
    is_new_class: bool = False

    @property
    def detection(self) -> Detection:
        """The detection that the answer is about."""
        return Detection(self.path, self.start, self.end, self.detected)


def review_routes(reviewing: Callable[[], Review]) -> APIRouter:
    """Return the routes. `reviewing` gives the review, or raises if the server has none."""
    router = APIRouter()

    @router.get("/review")
    def waiting(
        label: str = "", order: Order = "least", size: Size = 8, sample_size: Size = SAMPLE_SIZE
    ) -> JSONResponse:
        return JSONResponse(reviewing().page(label or None, order, size, sample_size))

    @router.post("/review/decide")
    def decide(answer: Answer) -> None:
        reviewing().decide(answer.detection, answer.verdict, answer.label, answer.is_new_class)

    @router.post("/review/undo")
    def undo(answer: Answer) -> None:
        reviewing().undo(answer.detection, answer.verdict)

    return router
