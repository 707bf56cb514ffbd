"""Atomic writing of internal files, the cache folder, and digests of content."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, TextIO

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
"""The suffixes of spreadsheets. They are here so that `predict` need not import their reader."""
STARTER_FILE = Path(__file__).with_name("inference") / "starter.onnx"
PathLike = str | os.PathLike[str]
# The arguments of `open` for every text file that earmark writes.
TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}


@contextmanager
def atomic_write(path: Path, synced: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block ends without an error.

    Without `synced`, a power cut may still damage the file, so it should carry a checksum.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield scratch
        if synced:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def text_file(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 text file that replaces `path` only if the block ends without an error."""
    with atomic_write(path) as scratch, scratch.open("w", **TEXT) as file:
        yield file


def shared_depth(paths: Iterable[Sequence[str]]) -> int:
    """Return how many names all `paths`, each given by its parts, begin with."""
    levels = zip(*paths, strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def cache_folder() -> Path:
    """Return `EARMARK_CACHE`, or else the user's cache folder for earmark. It may not exist."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("EARMARK_CACHE") or user_cache_path("earmark", appauthor=False))


def file_digest(path: Path) -> str:
    """Return the SHA-256 digest of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
