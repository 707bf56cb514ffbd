"""From the examples of a class to the direction in which it lies, and a threshold along that."""

import math
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmark.audio.decode import Samples
from earmark.datasets.clips import MASKED, PRESENT, Clip, targets_of
from earmark.models.builtin_constants import LOUDNESS_EXPONENT
from earmark.retrieval.index import Index
from earmark.retrieval.rows import Rows, vectors_of
from earmark.retrieval.whitening import unit

_RIDGE = 1.0
_LONGEST_MATCH_S = 10.0
_MAD_TO_DEVIATION = 1.4826
# A threshold is the geometric mean of the typical example's own score and so many robust standard
# deviations of the searched recordings' scores, both counted from the median of those.
_THRESHOLD_DEVIATIONS = 3.25
_EXAMPLE_SHARE = 0.8  # A threshold is at most this share of the typical example's own score.


@dataclass(frozen=True)
class Query:
    """What is sought for one class. A row's score is the cosine of its angle to `direction`.

    Attributes:
        label: The class.
        direction: `(components,)`, of length 1.
        threshold: The score from which a moment is taken for the class.
        deviation: The spread of the scores of the searched recordings.
        length_s: The usual length of the examples, which matches get too.
        known: The ranges of the index's rows that are examples or counter-examples already.
    """

    label: str
    direction: Samples
    threshold: float
    deviation: float
    length_s: float
    known: list[tuple[int, int]]


def cosines(rows: Rows, directions: Samples) -> Samples:
    """Return the scores `(rows, queries)` of `rows` for `directions` `(components, queries)`."""
    factors = rows["scale"] / rows["length"] * (rows["peak"] > 0)  # Silence is like nothing.
    return (rows["codes"].astype(np.float32) @ directions) * factors[:, None]


def fit_queries(
    clips: Sequence[Clip], rows: Sequence[Rows], index: Index, labels: Sequence[str] = ()
) -> list[Query]:
    """Fit a query for each of `labels`, or each class of `clips`, whose whitened `rows` are given.

    Each is a ridge regression of presence on the clips' mean directions. As these are whitened by
    the searched recordings, those act as further negatives.
    """
    labels = labels or sorted({label for clip in clips for label in clip.labels})
    vectors, queries = np.stack([_mean_direction(own) for own in rows]), []
    for label, targets in zip(labels, targets_of(clips, labels).T, strict=True):
        used, is_present = np.flatnonzero(targets != MASKED), targets[targets != MASKED] == PRESENT
        examples = [rows[number] for number in used[is_present].tolist()]
        direction = unit(_ridge(vectors[used], is_present))
        scores = cosines(index.sample, direction[:, None])
        median = float(np.median(scores))
        deviation = max(_MAD_TO_DEVIATION * float(np.median(np.abs(scores - median))), 0.01)
        typical = float(np.median([cosines(own, direction[:, None]).max() for own in examples]))
        margin = math.sqrt(_THRESHOLD_DEVIATIONS * deviation * max(typical - median, 0))
        threshold = min(median + margin, _EXAMPLE_SHARE * typical)
        length_s = min(index.hop_s * statistics.median(map(len, examples)), _LONGEST_MATCH_S)
        known = known_spans([clips[number] for number in used.tolist()], index)
        queries.append(Query(label, direction, threshold, deviation, length_s, known))
    return queries


def known_spans(clips: Sequence[Clip], index: Index) -> list[tuple[int, int]]:
    """Return the ranges of the index's rows that lie in `clips`."""
    numbers = (index.number_of.get(os.path.abspath(clip.path)) for clip in clips)
    return [
        index.span(number, clip.start_s, clip.end_s)
        for clip, number in zip(clips, numbers, strict=True)
        if number is not None
    ]


def _mean_direction(rows: Rows) -> Samples:
    return unit(((rows["peak"] + 1e-12) ** LOUDNESS_EXPONENT / rows["length"]) @ vectors_of(rows))


def _ridge(vectors: Samples, is_present: np.ndarray) -> Samples:
    gram = vectors.T @ vectors + _RIDGE * np.eye(vectors.shape[1])
    return np.linalg.solve(gram, vectors.T @ is_present)
