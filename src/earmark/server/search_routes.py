"""The requests of the page's search by example."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from earmark.messages import printable
from earmark.server.api import Name
from earmark.server.example_search import ExampleSearch, Order
from earmark.server.review_routes import Answer
from earmark.server.uploads import uploaded


def search_routes(searching: Callable[[], ExampleSearch], scratch: Path) -> APIRouter:
    """Return the routes. `searching` gives the search, and `scratch` is a folder for uploads."""
    router = APIRouter(prefix="/search")

    @router.get("")
    def candidates(
        label: str = "", order: Order = "teach", size: Annotated[int, Query(ge=1, le=1000)] = 9
    ) -> JSONResponse:
        return JSONResponse(searching().page(label, order, size))

    @router.get("/recordings")
    def recordings(containing: str = "") -> JSONResponse:
        return JSONResponse(searching().names(containing))

    @router.get("/recording")
    def recording(name: str) -> JSONResponse:
        return JSONResponse(searching().describe(name))

    @router.post("/upload")
    async def upload(request: Request, name: Name = None) -> JSONResponse:
        search = searching()
        async with uploaded(request, scratch, name) as file:
            return JSONResponse(await run_in_threadpool(search.add_upload, file.path))

    @router.post("/decide")
    def decide(answer: Answer, is_example: bool = False) -> JSONResponse:
        path, start, end, label = searching().decide(answer.detection, answer.verdict, is_example)
        return JSONResponse({"path": path, "start": start, "end": end, "detected": label})

    @router.post("/undo")
    def undo(answer: Answer) -> None:
        searching().undo(answer.detection, answer.verdict)

    @router.post("/save")
    def save() -> JSONResponse:
        return JSONResponse({"run": printable(str(searching().save_model()))})

    return router
