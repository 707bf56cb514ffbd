"""A request's audio as a file that lasts as long as the work on it."""

import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from earmark.errors import EarmarkError

_BINARY = {"type": "string", "format": "binary"}
OPENAPI_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {
                "schema": {"type": "object", "required": ["file"], "properties": {"file": _BINARY}}
            },
            "application/octet-stream": {"schema": _BINARY},
        },
    }
}


@dataclass(frozen=True)
class Upload:
    """An uploaded file, at a temporary `path`."""

    path: Path
    name: str
    """The client's name for it, which is used only for display."""
    size: int
    """In bytes."""


@asynccontextmanager
async def uploaded(request: Request, folder: Path, name: str | None) -> AsyncIterator[Upload]:
    """Save the body of `request`, or its form field `file`, in `folder` until the block ends.

    An `EarmarkError` from the block is raised again with `name` in place of the temporary path.
    """
    descriptor, path = tempfile.mkstemp(dir=folder)
    try:
        with open(descriptor, "wb") as file:
            if request.headers.get("content-type", "").startswith("multipart/"):
                async with request.form(max_files=1, max_fields=10) as form:
                    if not isinstance(part := form.get("file"), UploadFile):
                        raise HTTPException(422, "The form needs the audio in a field 'file'.")
                    await run_in_threadpool(shutil.copyfileobj, part.file, file)
                    name = name or part.filename
            else:
                async for chunk in request.stream():
                    file.write(chunk)
            size = file.tell()
        yield Upload(Path(path), name or "upload", size)
    except EarmarkError as error:
        raise type(error)(str(error).replace(path, name or "upload")) from error
    finally:
        Path(path).unlink(missing_ok=True)
