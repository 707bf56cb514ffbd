"""The projection that plays down what is common in the searched recordings, and what is fleeting.

It is regularised PCA whitening, and then within-class covariance normalisation (WCCN), for which
successive moments that are alike stand in for examples of one class.
"""

from typing import NamedTuple, Self

import numpy as np

from earmark.audio.decode import Samples
from earmark.retrieval.rows import Rows, quantised, vectors_of

COMPONENTS = 256
_PCA_COMPONENTS = 512
_SHRINKAGE = 1.0  # Added to each variance and eigenvalue, as a share of their mean.
_OVERSAMPLING, _POWER_ITERATIONS = 32, 2


class Whitening(NamedTuple):
    """A vector's whitened components are `((vector - mean) * scales) @ axes @ gains`.

    The `axes` are orthonormal, and the `scales` give the directions outside them a gain of 1.
    """

    mean: Samples
    scales: Samples
    axes: Samples
    gains: Samples

    @classmethod
    def fit(cls, sample: Rows, neighbours: Rows) -> Self:
        """Fit it to a `sample` of rows, and the row that follows each, among `neighbours`."""
        vectors, nearby = vectors_of(sample), vectors_of(neighbours)
        mean, variances = vectors.mean(0), vectors.var(0)
        scales = (variances + _SHRINKAGE * variances.mean() + 1e-12) ** -0.5
        for array in (vectors, nearby):
            array -= mean
            array *= scales
        values, axes = _principal_components(vectors, _PCA_COMPONENTS)
        floor = _SHRINKAGE * values.mean() + 1e-6
        gains = (1 + values / floor) ** -0.5
        whitened = vectors @ axes * gains
        changes = unit(whitened) - unit(nearby @ axes * gains)
        # The larger changes are to another sound, and would play down every isolated call.
        sizes = np.vecdot(changes, changes)
        changes = changes[sizes <= np.median(sizes)]
        values, rotation = np.linalg.eigh(changes.T @ changes)
        # A direction of average change keeps its gain.
        rotation *= ((_SHRINKAGE + values / (values.mean() + 1e-6)) / (_SHRINKAGE + 1)) ** -0.5
        whitened = whitened @ rotation
        kept = np.linalg.eigh(whitened.T @ whitened)[1][:, -COMPONENTS:]
        parts = mean, scales / floor**0.5, axes, (gains[:, None] * rotation) @ kept
        return cls._make(part.astype(np.float32) for part in parts)

    def apply(self, rows: Rows) -> Rows:
        """Return the whitened `rows`."""
        scaled = (vectors_of(rows) - self.mean) * self.scales
        components = scaled @ self.axes
        dropped = np.vecdot(scaled, scaled) - np.vecdot(components, components)
        return quantised(components @ self.gains, rows["peak"], dropped.clip(0))


def unit(vectors: Samples) -> Samples:
    """Scale `vectors` `(..., features)` to length 1, unless they are zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return (vectors / (lengths + 1e-20)).astype(np.float32)


def _principal_components(centred: Samples, number: int) -> tuple[Samples, Samples]:
    """The largest variances and their axes, by randomised subspace iteration."""
    shape = centred.shape[1], min(number + _OVERSAMPLING, *centred.shape)
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    projected = centred @ basis
    values, rotation = np.linalg.eigh(projected.T @ projected / len(centred))
    return values[-number:].clip(0), (basis @ rotation[:, -number:]).astype(np.float32)
