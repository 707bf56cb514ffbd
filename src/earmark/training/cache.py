"""The folder of cached features, which is kept under a size limit."""

import contextlib
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from earmark.errors import UsageError
from earmark.files import atomic_write, cache_folder

_SUFFIX, _CHECKSUM_BYTES, _BLOCK_BYTES = ".features", 4, 1 << 22
_DEFAULT_GB = 20  # The size limit, unless EARMARK_CACHE_GB sets another.
_ABANDONED_S = 86_400  # A partial file of this age was left by a killed run.


def entry(key: str) -> Path:
    """Return the path of the cache entry for `key`."""
    return cache_folder() / f"{key}{_SUFFIX}"


def append_checksum(path: Path) -> None:
    """Append the CRC-32 of the file at `path` to it."""
    with path.open("rb+") as file:
        file.write(_checksum(_blocks(file, path.stat().st_size)))


def is_intact(path: Path, size: int) -> bool:
    """Return whether `path` holds `size` bytes and their checksum, and mark it as just used."""
    try:
        with path.open("rb") as file:
            is_whole = _checksum(_blocks(file, size)) == file.read(_CHECKSUM_BYTES + 1)
        os.utime(path)
    except FileNotFoundError:
        return False
    return is_whole


def read(path: Path) -> bytes | None:
    """Return the content of the small entry at `path`, or `None` if it is missing or damaged."""
    try:
        stored = path.read_bytes()
        os.utime(path)
    except FileNotFoundError:
        return None
    content = stored[:-_CHECKSUM_BYTES]
    return content if content and stored[-_CHECKSUM_BYTES:] == _checksum([content]) else None


def write(path: Path, content: bytes) -> None:
    """Store `content` and its checksum at `path`, atomically."""
    with atomic_write(path, synced=False) as scratch:
        scratch.write_bytes(content + _checksum([content]))


def _checksum(blocks: Iterable[bytes]) -> bytes:
    value = 0
    for block in blocks:
        value = zlib.crc32(block, value)
    return value.to_bytes(_CHECKSUM_BYTES)


def _blocks(file: BinaryIO, size: int) -> Iterator[bytes]:
    return (file.read(min(_BLOCK_BYTES, size - start)) for start in range(0, size, _BLOCK_BYTES))


def _limit_bytes() -> float:
    written = os.environ.get("EARMARK_CACHE_GB") or _DEFAULT_GB
    try:
        return 1e9 * float(written)
    except ValueError:
        raise UsageError(f"EARMARK_CACHE_GB is a number of gigabytes, not '{written}'.") from None


def evict(folder: Path, needed_bytes: int) -> None:
    """Make room for `needed_bytes` in `folder`, removing the least recently used entries first.

    Raises:
        UsageError: `EARMARK_CACHE_GB` is not a number.
    """
    limit = _limit_bytes()
    # Another run may be removing or, on Windows, holding the same entries.
    with contextlib.suppress(OSError):
        for path in folder.glob(".*.partial"):
            if time.time() - path.stat().st_mtime > _ABANDONED_S:
                path.unlink()
        entries = [(path.stat(), path) for path in folder.glob(f"*{_SUFFIX}")]
        for status, path in sorted(entries, key=lambda pair: -pair[0].st_mtime):
            needed_bytes += status.st_size
            if needed_bytes > limit:
                path.unlink()
