"""The moments of an index that score highest, in the memory of one recording's scores."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.audio.decode import Samples
from earmark.retrieval.index import Index
from earmark.retrieval.query import Query, cosines
from earmark.retrieval.rows import Rows

# Matches lie further apart than their own length, and than the shorter of these.
_MIN_GAP_S, _MIN_GAP_ROWS = 1.0, 3
# A moment's score is averaged with that of the rows around it, as most sounds repeat or last.
_CONTEXT_ROWS, _CONTEXT_SHARE = 5, 0.3
_QUERIES_PER_PASS = 32


class Moment(NamedTuple):
    """A stretch of the index's `recording` with that number, in seconds, and its `score`."""

    recording: int
    start: float
    end: float
    score: float
    row: int
    """The row of the index on which it is centred."""


class PeakOptions(NamedTuple):
    """How to pick the peaks of one column of scores."""

    length_s: float
    known: list[tuple[int, int]]
    """The ranges of rows to leave out."""
    skips_edges: bool = False
    """Whether the first and the last row of each recording take their neighbours' scores."""


def best_matches(index: Index, queries: Sequence[Query], top: int) -> list[list[Moment]]:
    """Return the `top` moments for each query, the best first, without digital silence."""
    found = []
    for first in range(0, len(queries), _QUERIES_PER_PASS):
        batch = queries[first : first + _QUERIES_PER_PASS]
        directions = np.stack([query.direction for query in batch], axis=1)
        columns = [PeakOptions(query.length_s, query.known) for query in batch]
        found += peaks(index, functools.partial(cosines, directions=directions), columns, top)
    return [[moment for moment in own if moment.score != 0] for own in found]


def peaks(
    index: Index, score: Callable[[Rows], Samples], columns: Sequence[PeakOptions], top: int
) -> list[list[Moment]]:
    """Scan the index once, and return the highest local maxima of each column of scores.

    Args:
        index: What is searched.
        score: Gives `(rows, columns)` for a block of rows.
        columns: How to pick the peaks of each.
        top: How many moments to keep of each.
    """
    best = [(np.zeros(0, np.intp), np.zeros(0)) for _ in columns]
    least_radius = min(round(_MIN_GAP_S / index.hop_s), _MIN_GAP_ROWS)
    for offsets in index.groups():
        start, stop, sizes = int(offsets[0]), int(offsets[-1]), np.diff(offsets)
        scores = np.concatenate([score(rows) for rows in index.rows.blocks(start, stop)])
        firsts, stops = offsets[:-1] - start, offsets[1:] - start
        bounds = firsts.repeat(sizes), stops.repeat(sizes)  # Those of each row's recording.
        for column, (length_s, known, skips_edges) in enumerate(columns):
            if skips_edges:
                for edges, inwards in ((firsts[sizes > 2], 1), (stops[sizes > 2] - 1, -1)):
                    scores[edges, column] = scores[edges + inwards, column]
            smoothed = _with_context(scores[:, column], *bounds)
            radius = max(1, least_radius, round(length_s / index.hop_s))
            for first, end in known:
                if start <= first < stop:
                    smoothed[first - start : end - start] = np.inf  # Also hides its own slopes.
            kept_rows, kept = best[column]
            floor = kept[-1] if len(kept) == top else -np.inf
            rows = np.flatnonzero((smoothed > floor) & (smoothed < np.inf))
            rows = _local_maxima(smoothed, rows, radius, *bounds)
            rows, values = np.r_[kept_rows, start + rows], np.r_[kept, smoothed[rows]]
            order = np.argsort(-values, kind="stable")[:top]
            best[column] = rows[order], values[order]
    return [
        [_moment(index, int(row), value, one.length_s) for row, value in zip(*own, strict=True)]
        for own, one in zip(best, columns, strict=True)
    ]


def _with_context(scores: Samples, firsts: NDArray[np.intp], stops: NDArray[np.intp]) -> Samples:
    rows, totals = np.arange(len(scores)), np.r_[0, scores.cumsum(dtype=np.float64)]
    low = np.maximum(rows - _CONTEXT_ROWS, firsts)
    high = np.minimum(rows + _CONTEXT_ROWS + 1, stops)
    around = (totals[high] - totals[low]) / (high - low)
    return (1 - _CONTEXT_SHARE) * scores + _CONTEXT_SHARE * around


def _local_maxima(
    scores: Samples,
    rows: NDArray[np.intp],
    radius: int,
    firsts: NDArray[np.intp],
    stops: NDArray[np.intp],
) -> NDArray[np.intp]:
    """Those of `rows` that are the highest within `radius`. Of equal scores, the first counts."""
    for shift in range(1, radius + 1):
        before, after = (scores.take(rows + one, mode="clip") for one in (-shift, shift))
        beats_before = (rows - shift < firsts[rows]) | (scores[rows] > before)
        rows = rows[beats_before & ((rows + shift >= stops[rows]) | (scores[rows] >= after))]
    return rows


def _moment(index: Index, row: int, score: float, length_s: float) -> Moment:
    recording, centre_s = index.place(row)
    duration_s = index.entries[recording].duration_s
    start = max(0.0, min(centre_s - length_s / 2, duration_s - length_s))
    end = min(start + length_s, duration_s)
    return Moment(recording, round(start, 6), round(end, 6), float(score), row)
