"""Fitting confidence and thresholds to logits of clips that the model has not seen."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from sklearn.metrics import precision_recall_curve

from earmark.datasets.clips import ABSENT, MASKED, PRESENT, Targets
from earmark.evaluation.event_metrics import (
    COUNTS_LENGTH,
    DETECTIONS,
    FALSE_ALARMS,
    RECALLED,
    REFERENCE_EVENTS,
    Counts,
)
from earmark.evaluation.event_thresholds import THRESHOLDS, choose_thresholds
from earmark.inference.model_info import Calibration, Floats

_TEMPERATURES, _EXPONENTS = (0.1, 20.0), (0.2, 1.5)  # The ranges that are searched.
_EXPONENT_PRIOR = 4.0  # The weight of an L2 penalty on the exponent's log.
_ENOUGH_EXAMPLES = 5  # With fewer clips than this, a default is kept.
# Of the clips that a model gets right, this share is given up so that other sounds are `unknown`.
_REJECTED_SHARE = 0.08
# The limits of the threshold for `unknown`, as shares of the median log odds of correct answers.
_THRESHOLD_LIMITS = (0.15, 0.6)
# The usual floor of an event threshold, for a model that was trained without background clips.
_WITHOUT_BACKGROUND = 0.8


def calibrate(
    logits: Floats, peaks: Floats, targets: Targets, multi_label: bool, has_background: bool
) -> Calibration:
    """Fit temperature scaling, and the thresholds for clips and events, on held-out clips.

    Args:
        logits: `(clips, classes)`.
        peaks: Each class's highest detector score along each clip, `(clips, classes)`.
        targets: `(clips, classes)`: PRESENT, ABSENT or MASKED.
        multi_label: Whether a clip can have several classes.
        has_background: Whether the model was trained with clips of no class.
    """
    classes, columns = targets.shape[1], zip(peaks.T, targets.T, strict=True)
    if has_background:
        events = choose_thresholds(_clip_counts(peaks, targets), (0.5,) * classes)
    else:
        events = tuple(_event_threshold(*column) for column in columns)
    scaling = (
        _temperature_scaling(logits, targets, multi_label)
        if len(logits) >= _ENOUGH_EXAMPLES
        else Calibration()
    )
    scores = scaling.probabilities(logits, multi_label)
    if multi_label:
        thresholds = [
            _best_f1_threshold(*column) for column in zip(scores.T, targets.T, strict=True)
        ]
    else:
        thresholds = [_unknown_threshold(scores, targets)] * classes
    return replace(scaling, thresholds=tuple(thresholds), event_thresholds=events)


def _clip_counts(peaks: Floats, targets: Targets) -> Counts:
    """Count each clip as one event of its classes, for `choose_thresholds`."""
    counts = np.zeros((1, len(THRESHOLDS), targets.shape[1], COUNTS_LENGTH), np.int64)
    for row, threshold in zip(counts[0], THRESHOLDS, strict=True):
        right, wrong = (
            ((peaks >= threshold) & (targets == one)).sum(0) for one in (PRESENT, ABSENT)
        )
        row[:, REFERENCE_EVENTS], row[:, DETECTIONS] = (targets == PRESENT).sum(0), right + wrong
        row[:, RECALLED], row[:, FALSE_ALARMS] = right, wrong
    return counts


def _event_threshold(peaks: Floats, truth: Targets) -> float:
    # Other classes are easier negatives than an unseen background, so the fitted value is too low.
    own = peaks[truth == PRESENT]
    floor = min(_WITHOUT_BACKGROUND, float(np.median(own))) if len(own) else _WITHOUT_BACKGROUND
    return max(float(floor), _best_f1_threshold(peaks, truth), 0.5)


def _unknown_threshold(scores: Floats, targets: Targets) -> float:
    """Return the confidence under which a single-label model says `unknown`."""
    other_classes = max(scores.shape[1] - 1, 1)
    right = scores.max(1)[targets[np.arange(len(scores)), scores.argmax(1)] == PRESENT]
    # Log odds relative to chance are 0 for a guess, whatever the number of classes.
    log_odds = np.sort(np.log(other_classes * right / np.maximum(1 - right, 1e-12)))
    needed = 0.5
    if len(log_odds) >= _ENOUGH_EXAMPLES:
        rank = int(_REJECTED_SHARE * (len(log_odds) + 1))
        # If every clip is easy, the quantile alone would give far too strict a threshold.
        limits = np.median(log_odds) * np.array(_THRESHOLD_LIMITS)
        needed = np.clip(log_odds[rank - 1] if rank else 0.8 * log_odds[0], *limits)
    return float(1 / (1 + other_classes * np.exp(-needed)))


def _temperature_scaling(logits: Floats, targets: Targets, multi_label: bool) -> Calibration:
    """Fit the temperature and the exponent of `Calibration` by minimising the log loss."""
    # Platt's smoothed targets: n correct answers support a probability of (n + 1) / (n + 2).
    smoothing = 1 / (len(logits) + 2)
    present, known = targets == PRESENT, targets != MASKED
    other_classes = max(targets.shape[1] - 1, 1)
    soft_targets = np.where(present, 1 - smoothing, smoothing / other_classes)

    def scaling(log_parameters: Floats) -> Calibration:
        return Calibration(
            float(np.exp(log_parameters[0])), exponent=float(np.exp(log_parameters[1]))
        )

    def loss(log_parameters: Floats) -> float:
        scores = scaling(log_parameters).probabilities(logits, multi_label)
        scores = scores.clip(1e-12, 1 - 1e-12)
        terms = soft_targets * np.log(scores) + multi_label * (1 - soft_targets) * np.log1p(-scores)
        # Few clips, or only easy ones, leave the exponent at 1.
        return float(_EXPONENT_PRIOR * log_parameters[1] ** 2 - terms[known].sum()) / len(logits)

    bounds = np.log([_TEMPERATURES, _EXPONENTS])
    return scaling(minimize(loss, np.zeros(2), method="Powell", bounds=bounds).x)


def _best_f1_threshold(scores: Floats, truth: Targets) -> float:
    """Return the threshold nearest to one half, within the gap that gives the best F1."""
    scores, present = scores[truth != MASKED], truth[truth != MASKED] == PRESENT
    if min(present.sum(), (~present).sum()) < _ENOUGH_EXAMPLES:
        return 0.5
    precision, recall, candidates = precision_recall_curve(present, scores)
    best = (precision * recall / np.maximum(precision + recall, 1e-12))[:-1].argmax()
    below = candidates[best - 1] if best else 0.0
    margin = (candidates[best] - below) / 4
    return float(np.clip(0.5, below + margin, candidates[best] - margin))
