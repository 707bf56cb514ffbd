"""95% confidence intervals that allow for the correlation between clips of one source."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from earmark.datasets.clips import Indices

Floats = NDArray[np.floating]
Interval = tuple[float, float]


def _mean_and_variance(
    values: Floats, weights: Floats, groups: Indices
) -> tuple[float, float, int]:
    """The weighted mean, its cluster-robust variance, and the number of groups."""
    _, groups = np.unique(groups, return_inverse=True)
    mean = float(np.average(values, weights=weights))
    residuals = np.bincount(groups, weights / weights.sum() * (values - mean))
    number = len(residuals)
    return mean, float((residuals**2).sum()) * number / max(number - 1, 1), number


def proportion_interval(hits: Floats, weights: Floats, groups: Indices) -> Interval:
    """Return Wilson's interval for the mean of `hits` (1 or 0) under `weights`.

    It uses the effective sample size, given the source that `groups` names for each clip.
    """
    share, variance, number = _mean_and_variance(hits, weights, groups)
    if number < 2:
        return 0.0, 1.0
    kish_size = float(weights.sum() ** 2 / (weights**2).sum())
    effective_size = (
        min(share * (1 - share) / variance, kish_size)
        if variance > 1e-12
        else min(number, kish_size)
    )
    z = stdtrit(number - 1, 0.975)
    centre = share + z**2 / (2 * effective_size)
    half = z * np.sqrt(
        max(share * (1 - share), 0) / effective_size + z**2 / (4 * effective_size**2)
    )
    low, high = np.clip(
        np.array([centre - half, centre + half]) / (1 + z**2 / effective_size), 0, 1
    )
    return float(low), float(high)


def difference_interval(differences: Floats, weights: Floats, groups: Indices) -> Interval:
    """Return a t interval for the mean of paired `differences` in two models' hits.

    `weights` and `groups` are as for `proportion_interval`.
    """
    mean, variance, number = _mean_and_variance(differences, weights, groups)
    half = stdtrit(number - 1, 0.975) * variance**0.5 if number > 1 else 2.0
    return float(max(mean - half, -1)), float(min(mean + half, 1))
