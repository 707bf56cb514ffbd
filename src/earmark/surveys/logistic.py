"""Logistic regression of whether a detection is correct on the logit of its score.

It is fitted by Firth's penalised likelihood. The plain maximum is infinite whenever the score
separates right from wrong, or all are right, which is common in a sample of this size.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MAX_SCORE = 0.9999
"""Scores are written with four decimals, and one of 1 has no logit."""
_HALF_CHI_SQUARE_95 = 1.920729410347062  # With one degree of freedom.
_DIRECTIONS, _BISECTIONS, _MAX_STEPS = 256, 20, 200
_MAX_RADIUS = 64.0  # In standard errors.


@dataclass(frozen=True)
class LogisticFit:
    """The curve `1 / (1 + exp(-intercept - slope * logit(score)))`, and how sure it is.

    Attributes:
        coefficients: `(curves, 2)`: the intercept and the slope. The first curve is the estimate.
            The others lie on the edge of the likelihood region, so that the least and the greatest
            value of a quantity over them is its 95% profile likelihood interval.
    """

    coefficients: Floats

    def probabilities(self, scores: Floats) -> Floats:
        """Return `(curves, scores)`: the chance that a detection with each score is correct."""
        return _sigmoid(self.coefficients[:, :1] + self.coefficients[:, 1:] * logit(scores))


def logit(scores: Floats) -> Floats:
    """Return the log odds of scores from 0 to 1."""
    clipped = np.clip(scores, 1 - MAX_SCORE, MAX_SCORE)
    return np.log(clipped / (1 - clipped))


def fit_logistic(scores: Floats, correct: NDArray[np.bool_]) -> LogisticFit:
    """Fit the curve to reviewed detections. If they all have one score, its slope is 0.

    Args:
        scores: `(detections,)`, from 0 to 1.
        correct: `(detections,)`: what the review found.
    """
    logits = logit(scores)
    centre, scale = logits.mean(), logits.std()
    has_slope = np.ptp(logits) > 0
    design = np.column_stack(
        [np.ones(len(logits)), *([(logits - centre) / scale] * int(has_slope))]
    )
    best = _maximise(design, correct)
    curves = np.vstack([best, _region_edge(design, correct, best)])
    slopes = curves[:, 1] / scale if has_slope else np.zeros(len(curves))
    return LogisticFit(np.column_stack([curves[:, 0] - slopes * centre, slopes]))


def _maximise(design: Floats, correct: NDArray[np.bool_]) -> Floats:
    """Fisher scoring on Firth's modified score, with step halving."""
    best, fractions = np.zeros(design.shape[1]), 0.5 ** np.arange(12)[:, None]
    for _ in range(_MAX_STEPS):
        chance, covariance = _sigmoid(design @ best), np.linalg.inv(_information(design, best))
        leverage = chance * (1 - chance) * ((design @ covariance) * design).sum(1)
        step = covariance @ design.T @ (correct - chance + leverage * (0.5 - chance))
        tried = best + fractions * step
        best = tried[_penalised_likelihood(design, correct, tried).argmax()]
        if np.abs(step).max() < 1e-6:
            break
    return best


def _region_edge(design: Floats, correct: NDArray[np.bool_], best: Floats) -> Floats:
    """Bisect along rays from the estimate, to where the likelihood ratio test begins to reject."""
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS if len(best) > 1 else 2, endpoint=False)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])[:, : len(best)]
    rays = rays @ np.linalg.cholesky(np.linalg.inv(_information(design, best))).T
    floor = _penalised_likelihood(design, correct, best) - _HALF_CHI_SQUARE_95
    inner, outer = np.zeros((len(rays), 1)), np.full((len(rays), 1), _MAX_RADIUS)
    for _ in range(_BISECTIONS):
        middle = (inner + outer) / 2
        is_inside = (_penalised_likelihood(design, correct, best + middle * rays) > floor)[:, None]
        inner, outer = np.where(is_inside, middle, inner), np.where(is_inside, outer, middle)
    return best + inner * rays


def _penalised_likelihood(design: Floats, correct: NDArray[np.bool_], curves: Floats) -> Floats:
    linear = curves @ design.T
    log_likelihood = (correct * linear - np.logaddexp(0, linear)).sum(-1)
    return log_likelihood + 0.5 * np.linalg.slogdet(_information(design, curves))[1]


def _information(design: Floats, curves: Floats) -> Floats:
    chance = _sigmoid(curves @ design.T)
    return (design.T * (chance * (1 - chance))[..., None, :]) @ design


def _sigmoid(values: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(values / 2)
