"""When a recording began, from its recorder's metadata or its name."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

_MAX_CHUNKS, _MAX_CHUNK_BYTES = 64, 1 << 16
_GUANO = re.compile(r"^Timestamp:\s*(\S+(?: \d\S*)?)", re.MULTILINE)
_AUDIOMOTH = re.compile(
    r"Recorded at (\d\d:\d\d:\d\d(?:\.\d+)?) (\d\d)/(\d\d)/(\d{4})"
    r"(?: \(UTC(?:([-+])(\d+):?(\d*))?\))?"
)
_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)\D?(\d\d)\D?(\d\d)\D{0,3}(\d\d)\D?(\d\d)\D?(\d\d)(?!\d)"
)
_BROADCAST_STAMP = slice(320, 338)


def start_time(path: Path, name: str | None = None) -> datetime | None:
    """With a zone only where the recorder states one."""
    for text in _candidates(path, name or path.name):
        with suppress(ValueError):
            found = datetime.fromisoformat(text)
            if 1900 < found.year < 2200:
                return found
    return None


def _candidates(path: Path, name: str) -> Iterator[str]:
    chunks = _text_chunks(path)
    yield from _GUANO.findall(chunks.get(b"guan", ""))
    for time, day, month, year, sign, hours, minutes in _AUDIOMOTH.findall(chunks.get(b"LIST", "")):
        yield f"{year}-{month}-{day}T{time}{sign or '+'}{hours:0>2}:{minutes:0>2}"
    # Editors stamp a broadcast WAV with the time of its export, so the name goes first.
    for text in (name, chunks.get(b"bext", "")[_BROADCAST_STAMP]):
        yield from ("{}-{}-{}T{}:{}:{}".format(*parts) for parts in _STAMP.findall(text))


def _text_chunks(path: Path) -> dict[bytes, str]:
    chunks: dict[bytes, str] = {}
    with path.open("rb") as file:
        for _ in range(_MAX_CHUNKS if file.read(12)[8:] == b"WAVE" else 0):
            if len(header := file.read(8)) < 8:
                break
            name, size = struct.unpack("<4sI", header)
            after = file.tell() + size + size % 2
            if name in (b"guan", b"LIST", b"bext"):
                text = file.read(min(size, _MAX_CHUNK_BYTES)).decode("latin-1")
                chunks[name] = chunks.get(name, "") + text.replace("\0", "\n")
            file.seek(after)
    return chunks
