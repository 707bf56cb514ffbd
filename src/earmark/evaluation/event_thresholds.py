"""Choosing the thresholds that open events, from counts of held-out detections."""

import numpy as np

from earmark.evaluation.event_metrics import (
    DETECTIONS,
    FALSE_ALARMS,
    REFERENCE_EVENTS,
    Counts,
    precision,
    recall,
)
from earmark.evaluation.intervals import counted_share_interval

THRESHOLDS = (1 / (1 + np.exp(-np.arange(-2, 6.1, 0.25)))).round(4)
TARGET_PRECISION = 0.85
ENOUGH_EVENTS = 5
_ENOUGH_DETECTIONS = 20  # A threshold for a given precision is offered only on so many.
_NEAR_BEST = 0.01


def choose_thresholds(counts: Counts, defaults: tuple[float, ...]) -> tuple[float, ...]:
    """Return a threshold for each class that aims at `TARGET_PRECISION`.

    All classes share one, as few have enough events for their own. A class gets a higher one only
    as far as its precision is significantly under the aim.

    Args:
        counts: `(sets, thresholds, classes, COUNTS_LENGTH)`, for independent sets of recordings.
        defaults: Each class's threshold, for when there are too few events.
    """
    pooled = counts.sum((0, 2))
    right, recalled = precision(pooled), recall(pooled)
    if pooled[0, REFERENCE_EVENTS] < ENOUGH_EVENTS or not recalled.any():
        return tuple(THRESHOLDS[np.abs(THRESHOLDS[:, None] - defaults).argmin(0)].tolist())
    reaches = right >= TARGET_PRECISION
    # F1 among the thresholds that reach the aim or, if none does, F0.5, which favours precision.
    weight = 1.0 if reaches.any() else 0.25
    merit = (1 + weight) * right * recalled / np.maximum(weight * right + recalled, 1e-12)
    merit *= reaches | ~reaches.any()
    good = np.flatnonzero(merit >= merit.max() - _NEAR_BEST)
    shared, chosen = good[(len(good) - 1) // 2], []
    aim = min(TARGET_PRECISION, right[shared])
    for own in counts.transpose(2, 1, 0, 3):
        plausible = (n for n in range(shared, len(own)) if _highest_precision(own[n]) >= aim)
        chosen.append(float(THRESHOLDS[next(plausible, shared)]))
    return tuple(chosen)


def _highest_precision(counts: Counts) -> float:
    return counted_share_interval(
        counts[:, DETECTIONS] - counts[:, FALSE_ALARMS], counts[:, DETECTIONS]
    )[1]


def thresholds_at_precision(counts: Counts, wanted: float) -> list[float | None]:
    """Return each class's lowest threshold with the `wanted` precision on enough detections.

    `counts` is `(thresholds, classes, COUNTS_LENGTH)`.
    """
    enough = (precision(counts) >= wanted) & (counts[..., DETECTIONS] >= _ENOUGH_DETECTIONS)
    return [float(THRESHOLDS[own.argmax()]) if own.any() else None for own in enough.T]
