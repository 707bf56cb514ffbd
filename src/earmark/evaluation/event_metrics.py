"""Scores of timed events, by the rules of sed_eval."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

Times = NDArray[np.float64]
"""`(events, 2)`: starts and ends in seconds, sorted by start."""
Counts = NDArray[np.int64]
"""The last axis holds the figures below."""
TRUE, FOUND, MATCHED, ONSETS_MATCHED, FALSE_ALARMS = range(5)
TRUE_SEGMENTS, FOUND_SEGMENTS, SHARED_SEGMENTS = range(5, 8)
KINDS = 8

COLLAR_S, _OFFSET_SHARE = 0.2, 0.5


def count_events(true: Times, found: Times) -> Counts:
    """For one class in one recording."""
    wanted, got = _segments(true), _segments(found)
    matched = _matches(true, found)
    false_alarms = (~overlaps_any(found, true)).sum()
    return np.array(
        [len(true), len(found), *matched, false_alarms, len(wanted), len(got), len(wanted & got)]
    )


def overlaps_any(events: Times, others: Times) -> NDArray[np.bool_]:
    reach = np.append(-np.inf, np.maximum.accumulate(others[:, 1]))
    return reach[others[:, 0].searchsorted(events[:, 1])] >= events[:, 0]


def _segments(events: Times) -> set[int]:
    return {n for start, end in events.tolist() for n in range(math.floor(start), math.ceil(end))}


def _matches(true: Times, found: Times) -> tuple[int, int]:
    """The most pairs that agree in onset and offset, and in onset alone."""
    first, last = (found[:, 0].searchsorted(true[:, 0] + side * 2 * COLLAR_S) for side in (-1, 1))
    rows = np.repeat(np.arange(len(true)), last - first)
    if not len(rows):
        return 0, 0
    columns = first[rows] + np.arange(len(rows)) - rows.searchsorted(rows)
    onset_error, offset_error = np.abs(true[rows] - found[columns]).T
    onsets = onset_error <= COLLAR_S
    both = onsets & (offset_error <= np.maximum(COLLAR_S, _OFFSET_SHARE * np.diff(true)[rows, 0]))

    def most(agree: NDArray[np.bool_]) -> int:
        pairs = csr_array((agree[agree], (rows[agree], columns[agree])), (len(true), len(found)))
        return int((maximum_bipartite_matching(pairs) >= 0).sum())

    return most(both), most(onsets)


def f1(counts: Counts, right: int, true: int = TRUE, found: int = FOUND) -> Any:
    return 2 * counts[..., right] / np.maximum(counts[..., true] + counts[..., found], 1)


def segment_f1(counts: Counts) -> Any:
    return f1(counts, SHARED_SEGMENTS, TRUE_SEGMENTS, FOUND_SEGMENTS)


def precision(counts: Counts) -> Any:
    """The share of detections that overlap a true event of their class."""
    return (counts[..., FOUND] - counts[..., FALSE_ALARMS]) / np.maximum(counts[..., FOUND], 1)


def score_events(counts: Counts, hours: float, labels: Sequence[str]) -> dict[str, Any]:
    """`counts` is `(classes, KINDS)`. The headline figures pool all classes."""

    def scores(own: Counts) -> dict[str, Any]:
        shares = {
            "segment_f1": segment_f1(own),
            "event_f1": f1(own, MATCHED),
            "onset_f1": f1(own, ONSETS_MATCHED),
            "segment_recall": own[SHARED_SEGMENTS] / max(own[TRUE_SEGMENTS], 1),
        }
        return {
            "events": int(own[TRUE]),
            "detections": int(own[FOUND]),
            **{name: float(share) if own[TRUE] else None for name, share in shares.items()},
            "precision": float(precision(own)) if own[FOUND] else None,
            "false_alarms_per_hour": float(own[FALSE_ALARMS] / hours),
        }

    classes = {label: scores(own) for label, own in zip(labels, counts, strict=True)}
    return {"hours": hours, **scores(counts.sum(0)), "classes": classes}
