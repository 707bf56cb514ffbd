"""The whitened rows of a set of recordings, in one file that a query reads from end to end."""

import functools
import io
import json
import os
import secrets
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from earmark.errors import EarmarkError
from earmark.messages import count, log, progress
from earmark.outputs.journal import stamp_of
from earmark.retrieval.encoder import key_of
from earmark.retrieval.rows import RowFile, Rows, write_rows
from earmark.retrieval.store import SUFFIX, EmbeddingStore, StoredRecording
from earmark.retrieval.whitening import Whitening

_SAMPLE_ROWS = 8192  # The whitening is fitted on at most so many.
_REFIT_SHARE = 0.2  # It is fitted again once this share of the rows has come or gone.
_GROUP_ROWS = 1 << 16


class Index:
    """An open index. Use `open_index` to get one.

    Attributes:
        store: Where its rows came from.
        rows: Those of all recordings, one after another.
        entries: The recordings.
        offsets: The first row of each, and then the number of rows.
        whitening: What was applied to the rows.
        changed_rows: How many have come or gone since that was fitted.
        hop_s: The distance between rows, in seconds.
    """

    def __init__(self, store: EmbeddingStore, path: Path) -> None:
        self.store, self.rows = store, RowFile(path)
        with np.load(io.BytesIO(self.rows.footer)) as stored:
            self.whitening = Whitening(*(stored[name] for name in Whitening._fields))
            self.changed_rows = int(stored["changed_rows"])
            self.entries = [
                StoredRecording(*one) for one in json.loads(stored["entries"].tobytes())
            ]
        self.offsets = _offsets(self.entries)
        self.number_of = {entry.path: number for number, entry in enumerate(self.entries)}
        """The place in `entries` of each absolute path."""
        encoder = store.encoder
        self.hop_s = encoder.window_spec.hop / encoder.info.sample_rate
        self._centre_s = encoder.centre / encoder.info.sample_rate

    @property
    def hours(self) -> float:
        """The length of all recordings."""
        return sum(entry.duration_s for entry in self.entries) / 3600

    @functools.cached_property
    def sample(self) -> Rows:
        """A random sample of the rows."""
        return self.rows.take(_spread(self.rows.count, _SAMPLE_ROWS // 2))

    def span(self, recording: int, start_s: float, end_s: float | None) -> tuple[int, int]:
        """Return the range of rows that are centred in a stretch, or else the nearest one."""
        first, stop = self.offsets[recording : recording + 2].tolist()
        end_s = min(np.inf if end_s is None else end_s, self.entries[recording].duration_s)
        start, end = ((time_s - self._centre_s) / self.hop_s for time_s in (start_s, end_s))
        low, high = int(np.ceil(start)), int(np.floor(end))
        if low > high:
            low = high = round((start + end) / 2)
        low, high = (min(max(first + row, first), stop - 1) for row in (low, high))
        return low, high + 1

    def place(self, row: int) -> tuple[int, float]:
        """Return the number of a row's recording, and the second on which it is centred."""
        recording = int(self.offsets.searchsorted(row, "right")) - 1
        return recording, self._centre_s + (row - int(self.offsets[recording])) * self.hop_s

    def groups(self) -> Iterator[NDArray[np.intp]]:
        """Yield the `offsets` of runs of whole recordings, each with the end of its last."""
        starts = np.flatnonzero(np.diff(self.offsets[:-1] // _GROUP_ROWS, prepend=-1)).tolist()
        for first, stop in pairwise([*starts, len(self.entries)]):
            yield self.offsets[first : stop + 1]


def open_index(
    store: EmbeddingStore,
    inputs: Sequence[Path],
    files: Iterable[Path],
    on_file: Callable[[StoredRecording | EarmarkError], None],
) -> Index:
    """Return the index of some recordings, after encoding those that are new or have changed.

    Args:
        store: Gives and keeps the rows.
        inputs: The files and folders that the user named, under which the index is kept.
        files: The recordings in them.
        on_file: Called with the entry of each recording, or with the error that leaves it out.

    Raises:
        EarmarkError: None of the recordings can be read, or the cache cannot be written.
    """
    folder = store.folder / f"index-{key_of(list(map(os.path.abspath, inputs)))}"
    earlier = _latest(store, folder)
    stamps = {os.path.abspath(file): stamp_of(file) for file in files}
    kept = {
        e.path: e for e in (earlier.entries if earlier else []) if stamps.get(e.path) == e.stamp
    }
    found = {path: kept.get(path) or store.entry(path, stamp) for path, stamp in stamps.items()}
    for entry in filter(None, found.values()):
        on_file(entry)
    if missing := {path: stamps[path] for path, entry in found.items() if entry is None}:
        log.info(f"Indexing {count(len(missing), 'recording')}, which is needed only once.")
    for outcome in progress(store.add(missing), "Indexing", len(missing)) if missing else ():
        on_file(outcome)
        if isinstance(outcome, StoredRecording):
            found[outcome.path] = outcome
    if not (entries := [entry for entry in found.values() if entry]):
        raise EarmarkError("None of the recordings to search can be read.")
    if earlier and earlier.entries == entries:
        return earlier
    replaced, path = list(folder.glob(f"*{SUFFIX}")), folder / f"{secrets.token_hex(8)}{SUFFIX}"
    _write(store, path, entries, earlier, kept.keys())
    index, earlier = Index(store, path), None
    for old in replaced:
        with suppress(OSError):  # Windows keeps a file that another search has open.
            old.unlink()
    return index


def _latest(store: EmbeddingStore, folder: Path) -> Index | None:
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return Index(store, max(folder.glob(f"*{SUFFIX}"), key=os.path.getmtime))
    return None


def _write(
    store: EmbeddingStore,
    path: Path,
    entries: list[StoredRecording],
    earlier: Index | None,
    unchanged: Iterable[str],
) -> None:
    """Copy the rows of the `unchanged` recordings from the `earlier` index, if it still fits."""
    unchanged, total = set(unchanged), sum(entry.rows for entry in entries)
    same = sum(entry.rows for entry in entries if entry.path in unchanged)
    changed = earlier.changed_rows + earlier.rows.count + total - 2 * same if earlier else total
    if earlier is None or changed > _REFIT_SHARE * total:
        earlier, changed, whitening = None, 0, Whitening.fit(*_stored_pairs(store, entries))
    else:
        whitening = earlier.whitening

    def blocks() -> Iterator[Rows]:
        for entry in progress(entries, "Whitening", len(entries)):
            if earlier and entry.path in unchanged:
                first = int(earlier.offsets[earlier.number_of[entry.path]])
                yield from earlier.rows.blocks(first, first + entry.rows)
            else:
                yield from map(whitening.apply, _stored(store, entry).blocks())

    footer, listed = io.BytesIO(), np.frombuffer(json.dumps(entries).encode(), np.uint8)
    np.savez(footer, entries=listed, changed_rows=changed, **whitening._asdict())
    write_rows(path, blocks(), footer.getvalue)


def _stored(store: EmbeddingStore, entry: StoredRecording) -> RowFile:
    """The rows of an indexed recording, which are made again if they have been deleted."""
    if store.entry(entry.path, entry.stamp) is None:
        list(store.add({entry.path: entry.stamp}))
    if store.entry(entry.path, entry.stamp) != entry:
        raise EarmarkError(f"{entry.path} changed while it was indexed. Search again.")
    return RowFile(store.file_of(entry.path))


def _stored_pairs(store: EmbeddingStore, entries: list[StoredRecording]) -> tuple[Rows, Rows]:
    """A sample of the stored rows, and for each the next of the same recording."""
    offsets, sample, later = _offsets(entries), list[Rows](), list[Rows]()
    places = _spread(int(offsets[-1]), _SAMPLE_ROWS)
    numbers = offsets.searchsorted(places, "right") - 1
    for number in np.unique(numbers).tolist():
        file, own = _stored(store, entries[number]), places[numbers == number] - offsets[number]
        sample.append(file.take(own))
        later.append(file.take((own + 1) % file.count))
    return np.concatenate(sample), np.concatenate(later)


def _offsets(entries: list[StoredRecording]) -> NDArray[np.intp]:
    return np.cumsum([0, *(entry.rows for entry in entries)])


def _spread(total: int, most: int) -> NDArray[np.intp]:
    """At random, as even steps could always meet the same second of each recording."""
    return np.sort(np.random.default_rng(0).choice(total, min(total, most), replace=False))
