"""Embeddings in 8 bits, one row for each moment, and the file that holds them."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earmark.audio.decode import Samples
from earmark.files import atomic_write
from earmark.outputs.owner import writing_to

Rows = NDArray[Any]
"""Records of `row_type`."""
_BLOCK_ROWS = 1024  # As floats, a block of the index fits the processor's cache.
_TRAILER = np.dtype([("rows", "<i8"), ("width", "<i8"), ("footer_bytes", "<i8")])


def row_type(width: int) -> np.dtype[Any]:
    """Return the record of a vector of `width` features, which is `codes * scale`.

    `length` is its norm, and `dropped` the squared norm of any dimensions that were left out.
    `peak` is the amplitude of its audio.
    """
    numbers = ("scale", "length", "dropped", "peak")
    return np.dtype([("codes", "i1", (width,)), *((name, "<f4") for name in numbers)])


def quantised(vectors: Samples, peaks: Samples, dropped: Samples | float = 0.0) -> Rows:
    """Return the rows of `vectors` `(rows, features)`."""
    rows = np.zeros(len(vectors), row_type(vectors.shape[1]))
    rows["scale"] = np.abs(vectors).max(1, initial=1e-12) / 127
    rows["codes"] = np.rint(vectors / rows["scale"][:, None])
    rows["length"] = np.linalg.norm(vectors, axis=1) + 1e-6
    rows["dropped"], rows["peak"] = dropped, peaks
    return rows


def vectors_of(rows: Rows) -> Samples:
    """Return the vectors `(rows, features)` that `rows` stand for."""
    return rows["codes"] * rows["scale"][:, None]


def write_rows(path: Path, blocks: Iterable[Rows], footer: Callable[[], bytes]) -> None:
    """Write `blocks` in constant memory, and then what `footer` gives, all or nothing."""
    with writing_to(path.parent), atomic_write(path) as scratch, scratch.open("wb") as file:
        rows = width = 0
        for block in blocks:
            file.write(block.tobytes())
            rows, width = rows + len(block), block["codes"].shape[1]
        footer_bytes = file.write(footer())
        file.write(np.array((rows, width, footer_bytes), _TRAILER).tobytes())


class RowFile:
    """A file of `write_rows`, read a part at a time. Safe to share between threads.

    It stays open, so it keeps its content when another process replaces or deletes it.

    Raises:
        OSError: It cannot be read.
        ValueError: It is damaged.
    """

    def __init__(self, path: Path) -> None:
        self._file, self._lock = path.open("rb"), threading.Lock()
        self.close = weakref.finalize(self, self._file.close)
        end = self._file.seek(-_TRAILER.itemsize, os.SEEK_END)
        self.count, width, footer_bytes = np.frombuffer(self._file.read(), _TRAILER)[0].tolist()
        self._type = row_type(width)
        if self._file.seek(self.count * self._type.itemsize) + footer_bytes != end:
            raise ValueError(f"{path} is damaged.")
        self.footer = self._file.read(footer_bytes)

    def read(self, start: int, stop: int) -> Rows:
        """Return the rows from `start` up to `stop`."""
        with self._lock:
            self._file.seek(start * self._type.itemsize)
            return np.frombuffer(self._file.read((stop - start) * self._type.itemsize), self._type)

    def take(self, places: NDArray[np.intp]) -> Rows:
        """Return the rows at `places`."""
        # Joining records with `np.concatenate` compares their fields for each, which is slow.
        records = (self.read(place, place + 1).tobytes() for place in places.tolist())
        return np.frombuffer(b"".join(records), self._type)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[Rows]:
        """Yield the rows from `start` up to `stop`, or the end, in blocks of bounded size."""
        stop = self.count if stop is None else stop
        for first in range(start, stop, _BLOCK_ROWS):
            yield self.read(first, min(first + _BLOCK_ROWS, stop))
