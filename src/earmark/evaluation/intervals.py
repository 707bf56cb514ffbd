"""95% confidence intervals that allow for the correlation between clips of one source."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, stdtrit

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


def counted_share_interval(hits: Indices, totals: Indices) -> Interval:
    """Return `proportion_interval` for independent groups, each with `hits` out of `totals`.

    Within a single group, the trials are taken to be independent.
    """
    groups = np.repeat(np.arange(len(totals)), totals)
    outcomes = np.arange(len(groups)) - (totals.cumsum() - totals)[groups] < hits[groups]
    if not len(groups):
        return 0.0, 1.0
    groups = groups if groups[0] != groups[-1] else np.arange(len(groups))
    return proportion_interval(1.0 * outcomes, np.ones(len(groups)), groups)


def hourly_rate_interval(counts: Indices, hours: Floats) -> Interval:
    """Return a quasi-Poisson interval for a rate an hour, from groups with `counts` in `hours`."""
    counts, hours = counts[hours > 0], hours[hours > 0]
    total = float(counts.sum())
    squares = float(((counts - hours * total / hours.sum()) ** 2).sum())
    dispersion = max(squares * len(counts) / max(len(counts) - 1, 1) / max(total, 1), 1)
    low = gammaincinv(total / dispersion, 0.025) if total else 0.0
    high = gammaincinv(total / dispersion + 1, 0.975)
    return float(low * dispersion / hours.sum()), float(high * dispersion / hours.sum())


def difference_interval(differences: Floats, weights: Floats, groups: Indices) -> Interval:
    """Return a t interval for the mean of paired `differences` in two models' hits.

    `weights` and `groups` are as for `proportion_interval`.
    """
    mean, variance, number = _mean_and_variance(differences, weights, groups)
    half = stdtrit(number - 1, 0.975) * variance**0.5 if number > 1 else 2.0
    return float(max(mean - half, -1)), float(min(mean + half, 1))
