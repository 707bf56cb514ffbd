"""Fitting confidence and thresholds to logits of clips that the model has not seen."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from sklearn.metrics import precision_recall_curve

from earmark.datasets.clips import MASKED, PRESENT, Targets
from earmark.inference.model_info import Calibration, Floats

_TEMPERATURES, _EXPONENTS, _EXPONENT_PRIOR = (0.1, 20.0), (0.2, 1.5), 4.0
_ENOUGH_EXAMPLES = 5
# Of the clips that a model gets right, this share is given up so that other sounds are `unknown`.
_REJECTED_SHARE = 0.08
_FLOOR_AND_CEILING = (0.15, 0.5)
_WITHOUT_BACKGROUND = 0.7


def calibrate(
    logits: Floats, peaks: Floats, targets: Targets, multi_label: bool, has_background: bool
) -> Calibration:
    """`peaks` holds the highest score of each class along each clip, as the detector sees it."""
    classes, columns = targets.shape[1], zip(peaks.T, targets.T, strict=True)
    events = tuple(_event_threshold(*column, has_background) for column in columns)
    curve = (
        _curve(logits, targets, multi_label) if len(logits) >= _ENOUGH_EXAMPLES else Calibration()
    )
    scores = curve.probabilities(logits, multi_label)
    if multi_label:
        thresholds = [_threshold(*column) for column in zip(scores.T, targets.T, strict=True)]
    else:
        thresholds = [_unknown_threshold(scores, targets)] * classes
    return replace(curve, thresholds=tuple(thresholds), event_thresholds=events)


def _event_threshold(peaks: Floats, truth: Targets, has_background: bool) -> float:
    if has_background:
        return _threshold(peaks, truth)
    # The other classes are easier to tell from this one than a background that it never heard.
    own = peaks[truth == PRESENT]
    wary = min(_WITHOUT_BACKGROUND, np.median(own)) if len(own) else _WITHOUT_BACKGROUND
    return max(float(wary), _threshold(peaks, truth), 0.5)


def _unknown_threshold(scores: Floats, targets: Targets) -> float:
    """The confidence under which a single-label model says `unknown`."""
    rivals = max(scores.shape[1] - 1, 1)
    right = scores.max(1)[targets[np.arange(len(scores)), scores.argmax(1)] == PRESENT]
    # Log odds over chance, in which a share of the typical value means the same for every model.
    evidence = np.sort(np.log(rivals * right / np.maximum(1 - right, 1e-12)))
    needed = 0.5
    if len(evidence) >= _ENOUGH_EXAMPLES:
        rank = int(_REJECTED_SHARE * (len(evidence) + 1))
        # Where every clip is easy, the least sure of them is no sign of another sound.
        limits = np.median(evidence) * np.array(_FLOOR_AND_CEILING)
        needed = np.clip(evidence[rank - 1] if rank else 0.8 * evidence[0], *limits)
    return float(1 / (1 + rivals * np.exp(-needed)))


def _curve(logits: Floats, targets: Targets, multi_label: bool) -> Calibration:
    # As in Platt's scaling: n right answers in a row prove no more than (n + 1) / (n + 2).
    doubt = 1 / (len(logits) + 2)
    present, known = targets == PRESENT, targets != MASKED
    rivals = max(targets.shape[1] - 1, 1)
    wanted = np.where(present, 1 - doubt, doubt / rivals)

    def curve(logs: Floats) -> Calibration:
        return Calibration(float(np.exp(logs[0])), exponent=float(np.exp(logs[1])))

    def loss(logs: Floats) -> float:
        scores = curve(logs).probabilities(logits, multi_label)
        scores = scores.clip(1e-12, 1 - 1e-12)
        terms = wanted * np.log(scores) + multi_label * (1 - wanted) * np.log1p(-scores)
        # Few clips, or only easy ones, leave the exponent at 1.
        return float(_EXPONENT_PRIOR * logs[1] ** 2 - terms[known].sum()) / len(logits)

    bounds = np.log([_TEMPERATURES, _EXPONENTS])
    return curve(minimize(loss, np.zeros(2), method="Powell", bounds=bounds).x)


def _threshold(scores: Floats, truth: Targets) -> float:
    """Of the thresholds with the best F1, the one nearest to one half."""
    scores, present = scores[truth != MASKED], truth[truth != MASKED] == PRESENT
    if min(present.sum(), (~present).sum()) < _ENOUGH_EXAMPLES:
        return 0.5
    precision, recall, cuts = precision_recall_curve(present, scores)
    best = (precision * recall / np.maximum(precision + recall, 1e-12))[:-1].argmax()
    below = cuts[best - 1] if best else 0.0
    margin = (cuts[best] - below) / 4
    return float(np.clip(0.5, below + margin, cuts[best] - margin))
