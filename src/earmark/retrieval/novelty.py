"""The moments least like some normal sound, by the distance to their nearest neighbour in it."""

from collections.abc import Sequence

import numpy as np

from earmark.audio.decode import Samples
from earmark.datasets.clips import Clip
from earmark.errors import UsageError
from earmark.retrieval.index import Index
from earmark.retrieval.query import known_spans
from earmark.retrieval.ranking import Moment, PeakOptions, peaks
from earmark.retrieval.rows import Rows, vectors_of

_NEIGHBOURS, _MAX_NORMAL_ROWS, _MIN_NORMAL_ROWS = 256, 20_000, 3
_SHRINKAGE = 0.6  # Added to each eigenvalue, as a share of their mean.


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
    # The index favours what is steady, so its rows are whitened fully, for a Mahalanobis distance.
    sample = vectors_of(index.sample)
    values, axes = np.linalg.eigh(sample.T @ sample)
    axes *= (1 + values.clip(0) / (_SHRINKAGE * values.mean() + 1e-6)) ** -0.5
    neighbours = _coreset(vectors_of(normal[:: len(normal) // _MAX_NORMAL_ROWS + 1]) @ axes)

    def squared_distances(block: Rows) -> Samples:
        vectors = vectors_of(block) @ axes
        nearest = (np.vecdot(neighbours, neighbours) - 2 * vectors @ neighbours.T).min(1)
        return (nearest + np.vecdot(vectors, vectors) + block["dropped"]).clip(0)

    usual = np.median(squared_distances(index.sample)) + 1e-6

    def score(block: Rows) -> Samples:
        nearest = squared_distances(block)[:, None]
        return nearest / (nearest + usual)

    # The sudden start and end of a recording would pass for faults.
    columns = PeakOptions(index.hop_s, known_spans(clips, index), skips_edges=True)
    return peaks(index, score, [columns], top)[0]


def _coreset(vectors: Samples) -> Samples:
    """Greedy k-centre selection, which unlike a random sample keeps rare normal sounds."""
    if len(vectors) <= _NEIGHBOURS:
        return vectors
    chosen, nearest = [0], np.full(len(vectors), np.inf)
    squares = np.vecdot(vectors, vectors)
    while len(chosen) < _NEIGHBOURS:
        last = chosen[-1]
        nearest = np.minimum(nearest, squares + squares[last] - 2 * vectors @ vectors[last])
        chosen.append(int(nearest.argmax()))
    return vectors[chosen]
