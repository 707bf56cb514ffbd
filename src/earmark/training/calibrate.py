"""Fitting confidence and thresholds to logits of clips that the model has not seen."""

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.metrics import precision_recall_curve

from earmark.data.clips import MASKED, PRESENT, Targets
from earmark.inference.contract import Calibration, Floats

_TEMPERATURES = (0.2, 20.0)
_ENOUGH_EXAMPLES = 5


def calibrate(logits: Floats, targets: Targets, multi_label: bool) -> Calibration:
    if len(logits) < _ENOUGH_EXAMPLES:
        return Calibration()
    temperature = _temperature(logits, targets, multi_label)
    if not multi_label:
        return Calibration(temperature)
    scores = Calibration(temperature).probabilities(logits, multi_label)
    columns = zip(scores.T, targets.T, strict=True)
    return Calibration(temperature, tuple(_threshold(*column) for column in columns))


def _temperature(logits: Floats, targets: Targets, multi_label: bool) -> float:
    # As in Platt's scaling: n right answers in a row prove no more than (n + 1) / (n + 2).
    doubt = 1 / (len(logits) + 2)
    present, known = targets == PRESENT, targets != MASKED
    rivals = max(targets.shape[1] - 1, 1)
    wanted = np.where(present, 1 - doubt, doubt / rivals)

    def loss(log_temperature: float) -> float:
        scores = Calibration(np.exp(log_temperature)).probabilities(logits, multi_label)
        scores = scores.clip(1e-12, 1 - 1e-12)
        terms = wanted * np.log(scores) + multi_label * (1 - wanted) * np.log1p(-scores)
        return -float(terms[known].sum())

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURES), method="bounded").x))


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
