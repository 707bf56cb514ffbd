"""Scores of timed events, by the rules of sed_eval."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from earmark.evaluation.intervals import Interval, counted_share_interval, hourly_rate_interval

Times = NDArray[np.float64]
"""`(events, 2)`: starts and ends in seconds, sorted by start."""
Counts = NDArray[np.int64]
"""The last axis has `COUNTS_LENGTH` counts, at the indices below. Segments are 1 s long."""
REFERENCE_EVENTS, DETECTIONS, MATCHED, ONSETS_MATCHED, FALSE_ALARMS = range(5)
REFERENCE_SEGMENTS, DETECTED_SEGMENTS, SHARED_SEGMENTS = range(5, 8)
RECALLED = 8  # True events that a detection touches.
COUNTS_LENGTH = 9

COLLAR_S = 0.2  # The tolerance for onsets and offsets.
_OFFSET_SHARE = 0.5  # An offset may also be wrong by this share of the true event's length.


def count_events(true: Times, found: Times) -> Counts:
    """Return the `Counts` for the `true` and `found` events of one class in one recording."""
    wanted, got = _segments(true), _segments(found)
    matched = _match_counts(true, found)
    false_alarms = (~overlaps_any(found, true)).sum()
    segments, recalled = (len(wanted), len(got), len(wanted & got)), overlaps_any(true, found).sum()
    return np.array([len(true), len(found), *matched, false_alarms, *segments, recalled])


def overlaps_any(events: Times, others: Times) -> NDArray[np.bool_]:
    """Return, for each of `events`, whether it overlaps one of `others`."""
    latest_end = np.append(-np.inf, np.maximum.accumulate(others[:, 1]))
    return latest_end[others[:, 0].searchsorted(events[:, 1])] >= events[:, 0]


def _segments(events: Times) -> set[int]:
    return {n for start, end in events.tolist() for n in range(math.floor(start), math.ceil(end))}


def _match_counts(true: Times, found: Times) -> tuple[int, int]:
    """Count the one-to-one matches in onset and offset, and those in onset alone."""
    first, last = (found[:, 0].searchsorted(true[:, 0] + side * 2 * COLLAR_S) for side in (-1, 1))
    rows = np.repeat(np.arange(len(true)), last - first)
    if not len(rows):
        return 0, 0
    columns = first[rows] + np.arange(len(rows)) - rows.searchsorted(rows)
    onset_error, offset_error = np.abs(true[rows] - found[columns]).T
    onsets = onset_error <= COLLAR_S
    both = onsets & (offset_error <= np.maximum(COLLAR_S, _OFFSET_SHARE * np.diff(true)[rows, 0]))

    def maximum_matching(agree: NDArray[np.bool_]) -> int:
        pairs = csr_array((agree[agree], (rows[agree], columns[agree])), (len(true), len(found)))
        return int((maximum_bipartite_matching(pairs) >= 0).sum())

    return maximum_matching(both), maximum_matching(onsets)


def f1(counts: Counts, right: int, true: int = REFERENCE_EVENTS, found: int = DETECTIONS) -> Any:
    """Return F1, from the indices in `counts` of the `right`, `true` and `found` numbers."""
    return 2 * counts[..., right] / np.maximum(counts[..., true] + counts[..., found], 1)


def segment_f1(counts: Counts) -> Any:
    """Return the segment-based F1 of `counts`."""
    return f1(counts, SHARED_SEGMENTS, REFERENCE_SEGMENTS, DETECTED_SEGMENTS)


def precision(counts: Counts) -> Any:
    """Return the share of detections in `counts` that overlap a true event of their class."""
    return (counts[..., DETECTIONS] - counts[..., FALSE_ALARMS]) / np.maximum(
        counts[..., DETECTIONS], 1
    )


def recall(counts: Counts) -> Any:
    """Return the share of true events in `counts` that a detection of their class overlaps."""
    return counts[..., RECALLED] / np.maximum(counts[..., REFERENCE_EVENTS], 1)


def event_intervals(counts: Counts, hours: NDArray[np.floating]) -> dict[str, Interval]:
    """Return 95% intervals of the precision, the recall and the false alarms an hour.

    `counts` is `(sets, COUNTS_LENGTH)`, for independent sets of recordings that last `hours`.
    """
    right = counts[:, DETECTIONS] - counts[:, FALSE_ALARMS]
    return {
        "precision_interval": counted_share_interval(right, counts[:, DETECTIONS]),
        "recall_interval": counted_share_interval(counts[:, RECALLED], counts[:, REFERENCE_EVENTS]),
        "false_alarms_per_hour_interval": hourly_rate_interval(counts[:, FALSE_ALARMS], hours),
    }


def score_events(counts: Counts, hours: float, labels: Sequence[str]) -> dict[str, Any]:
    """Compute the event metrics of `metrics.json`, for each of `labels` and micro-averaged.

    `counts` is `(classes, COUNTS_LENGTH)`, summed over `hours` of audio.
    """

    def scores(own: Counts) -> dict[str, Any]:
        shares = {
            "segment_f1": segment_f1(own),
            "event_f1": f1(own, MATCHED),
            "onset_f1": f1(own, ONSETS_MATCHED),
            "recall": recall(own),
            "segment_recall": own[SHARED_SEGMENTS] / max(own[REFERENCE_SEGMENTS], 1),
        }
        return {
            "events": int(own[REFERENCE_EVENTS]),
            "detections": int(own[DETECTIONS]),
            **{
                name: float(share) if own[REFERENCE_EVENTS] else None
                for name, share in shares.items()
            },
            "precision": float(precision(own)) if own[DETECTIONS] else None,
            "segment_precision": float(own[SHARED_SEGMENTS] / own[DETECTED_SEGMENTS])
            if own[DETECTED_SEGMENTS]
            else None,
            "false_alarms_per_hour": float(own[FALSE_ALARMS] / hours),
        }

    classes = {label: scores(own) for label, own in zip(labels, counts, strict=True)}
    return {"hours": hours, **scores(counts.sum(0)), "classes": classes}
