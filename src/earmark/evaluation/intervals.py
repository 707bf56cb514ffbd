"""95% intervals. Clips of one source rise and fall together, so the group is the unit."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from earmark.datasets.clips import Indices

Floats = NDArray[np.floating]
Interval = tuple[float, float]


def _mean_and_spread(values: Floats, weights: Floats, groups: Indices) -> tuple[float, float, int]:
    """The weighted mean, its cluster-robust variance, and the number of groups."""
    _, groups = np.unique(groups, return_inverse=True)
    mean = float(np.average(values, weights=weights))
    residuals = np.bincount(groups, weights / weights.sum() * (values - mean))
    number = len(residuals)
    return mean, float((residuals**2).sum()) * number / max(number - 1, 1), number


def share_interval(hits: Floats, weights: Floats, groups: Indices) -> Interval:
    """Wilson's interval, on as many independent clips as would give the same variance."""
    share, variance, number = _mean_and_spread(hits, weights, groups)
    if number < 2:
        return 0.0, 1.0
    most = weights.sum() ** 2 / (weights**2).sum()
    size = min(share * (1 - share) / variance, most) if variance > 1e-12 else min(number, most)
    z = stdtrit(number - 1, 0.975)
    centre = share + z**2 / (2 * size)
    half = z * np.sqrt(max(share * (1 - share), 0) / size + z**2 / (4 * size**2))
    low, high = np.clip(np.array([centre - half, centre + half]) / (1 + z**2 / size), 0, 1)
    return float(low), float(high)


def difference_interval(differences: Floats, weights: Floats, groups: Indices) -> Interval:
    """For the mean of paired differences between two models' hits on the same clips."""
    mean, variance, number = _mean_and_spread(differences, weights, groups)
    half = stdtrit(number - 1, 0.975) * variance**0.5 if number > 1 else 2.0
    return float(max(mean - half, -1)), float(min(mean + half, 1))
