"""Regularised PCA whitening, which plays down whatever is common in the searched recordings."""

from typing import NamedTuple, Self

import numpy as np

from earmark.audio.decode import Samples
from earmark.retrieval.rows import Rows, quantised, vectors_of

COMPONENTS = 256
_STANDARDISING_FLOOR = 1.0  # Added to each feature's variance, as a share of their mean.
_SHRINKAGE = 0.3  # Added to each eigenvalue, as a share of the mean of those that are kept.
_OVERSAMPLING, _POWER_ITERATIONS = 32, 2


class Whitening(NamedTuple):
    """A vector's whitened components are `((vector - mean) * scales) @ axes * gains`.

    The `scales` are such that the directions which are left out would have a gain of 1.
    """

    mean: Samples
    scales: Samples
    axes: Samples
    gains: Samples

    @classmethod
    def fit(cls, sample: Rows) -> Self:
        """Fit it to a `sample` of rows, by randomised subspace iteration."""
        vectors = vectors_of(sample)
        vectors -= (mean := vectors.mean(0))
        variances = vectors.var(0)
        scales = (variances + _STANDARDISING_FLOOR * variances.mean() + 1e-12) ** -0.5
        vectors *= scales
        width = min(COMPONENTS + _OVERSAMPLING, *vectors.shape)
        basis = np.random.default_rng(0).standard_normal((len(mean), width), np.float32)
        for _ in range(_POWER_ITERATIONS):
            basis = np.linalg.qr(vectors.T @ (vectors @ basis))[0]
        projected = vectors @ basis
        values, rotation = np.linalg.eigh(projected.T @ projected / len(vectors))
        values, rotation = values[-COMPONENTS:].clip(0), rotation[:, -COMPONENTS:]
        floor = _SHRINKAGE * values.mean() + 1e-6
        parts = mean, scales / floor**0.5, basis @ rotation, (1 + values / floor) ** -0.5
        return cls._make(part.astype(np.float32) for part in parts)

    def apply(self, rows: Rows) -> Rows:
        """Return the whitened `rows`."""
        scaled = (vectors_of(rows) - self.mean) * self.scales
        components = scaled @ self.axes
        whitened = components * self.gains
        own, full, kept = (np.vecdot(one, one) for one in (whitened, scaled, components))
        return quantised(whitened, rows["peak"], np.sqrt(own + (full - kept).clip(0) + 1e-12))
