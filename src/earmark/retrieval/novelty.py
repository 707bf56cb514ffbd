"""The moments least like some normal sound, by the distance to their nearest neighbour in it."""

from collections.abc import Sequence

import numpy as np

from earmark.audio.decode import Samples
from earmark.datasets.clips import Clip
from earmark.errors import UsageError
from earmark.retrieval.index import Index
from earmark.retrieval.query import known_spans
from earmark.retrieval.ranking import Moment, PeakOptions, peaks
from earmark.retrieval.rows import Rows, squared_norms, vectors_of

_NEIGHBOURS, _MAX_NORMAL_ROWS, _MIN_NORMAL_ROWS = 256, 20_000, 3


def least_alike(
    index: Index, clips: Sequence[Clip], rows: Sequence[Rows], top: int
) -> list[Moment]:
    """Return the `top` moments that lie furthest from the normal `clips`, which have these `rows`.

    A score of 0.5 means as far as the median moment of the index, and 1 is the limit.

    Raises:
        UsageError: There is too little normal sound.
    """
    normal = np.concatenate(rows)
    if len(normal) < _MIN_NORMAL_ROWS:
        least_s = _MIN_NORMAL_ROWS * index.hop_s
        raise UsageError(f"--unlike needs at least {least_s:.1f} s of normal sound. Give more.")
    neighbours = _coreset(normal[:: len(normal) // _MAX_NORMAL_ROWS + 1])
    usual = np.median(_squared_distances(index.sample, neighbours).min(1)) + 1e-6

    def score(block: Rows) -> Samples:
        nearest = _squared_distances(block, neighbours).min(1, keepdims=True)
        return nearest / (nearest + usual)

    # The sudden start and end of a recording would pass for faults.
    columns = PeakOptions(index.hop_s, known_spans(clips, index), skips_edges=True)
    return peaks(index, score, [columns], top)[0]


def _squared_distances(first: Rows, second: Rows) -> Samples:
    """`(first, second)`, from all of the first rows to the kept components of the second."""
    targets = vectors_of(second)
    products = vectors_of(first) @ targets.T
    return (squared_norms(first)[:, None] + np.vecdot(targets, targets) - 2 * products).clip(0)


def _coreset(rows: Rows) -> Rows:
    """Greedy k-centre selection, which unlike a random sample keeps rare normal sounds."""
    if len(rows) <= _NEIGHBOURS:
        return rows
    vectors, chosen, nearest = vectors_of(rows), [0], np.full(len(rows), np.inf)
    squares = np.vecdot(vectors, vectors)
    while len(chosen) < _NEIGHBOURS:
        last = chosen[-1]
        nearest = np.minimum(nearest, squares + squares[last] - 2 * vectors @ vectors[last])
        chosen.append(int(nearest.argmax()))
    return rows[chosen]
