"""Augmentation of log-mel features `(batch, channels, bands, frames)`, a batch at a time."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from earmark.models.spec import Recipe
from earmark.training.hardware import to_device

_RIPPLE_KNOTS = 8


class Augmenter:
    """One step's random changes."""

    def __init__(
        self, recipe: Recipe, size: int, rng: np.random.Generator, device: torch.device
    ) -> None:
        self._recipe, self._rng, self._device = recipe, rng, device
        self._size = size
        self._timed, self._pitched, self._levelled = rng.random((3, self._size)) >= recipe.spared

    def _tensor(self, values: np.ndarray) -> Tensor:
        """One value for each clip, or a column of them."""
        return to_device(values.reshape(self._size, 1, -1, 1), self._device)

    def _uniform(self, low: float, high: float) -> Tensor:
        return self._tensor(self._rng.uniform(low, high, self._size))

    def _within(self, limit: float, chosen: np.ndarray, rows: int = 1) -> Tensor:
        return self._tensor(self._rng.uniform(-limit, limit, (self._size, rows)) * chosen[:, None])

    def speeds(self) -> np.ndarray:
        stretch = self._recipe.stretch
        speeds: np.ndarray = np.exp(self._rng.uniform(-stretch, stretch, self._size) * self._timed)
        return speeds

    def recolour(self, features: Tensor, nats_per_db: float) -> Tensor:
        """What another source, distance or microphone would do, before the floor is applied."""
        recipe, bands = self._recipe, _band_numbers(features)
        top = len(bands) - 1
        if recipe.shift_bands:
            sources = (bands + self._within(recipe.shift_bands, self._pitched)).clamp(0, top)
            features = (1 - (sources - bands.T).abs()).clamp_min(0) @ features
        if recipe.gain_db or recipe.tilt_db or recipe.ripple_db:
            knots = self._within(recipe.ripple_db, self._levelled, _RIPPLE_KNOTS)
            ripple = functional.interpolate(
                knots, (top + 1, 1), mode="bilinear", align_corners=True
            )
            tilt = self._within(recipe.tilt_db, self._levelled) * (2 * bands / top - 1)
            gain = self._within(recipe.gain_db, self._levelled)
            features = features + (gain + tilt + ripple) * nats_per_db
        return features

    def blend(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """For scaled features. Also gives each clip's share; the rest is the clip before it."""
        recipe, bands = self._recipe, _band_numbers(features)
        shares = self._tensor(np.ones(self._size))
        if recipe.contrast:
            peaks = features.amax((1, 2, 3), keepdim=True)
            features = peaks.lerp(features, self._within(recipe.contrast, self._levelled).exp())
        if recipe.mixup:
            drawn = self._rng.beta(recipe.mixup, recipe.mixup, self._size)
            shares = self._tensor(np.maximum(drawn, 1 - drawn))
            features = features.roll(1, 0).lerp(features, shares)
        if recipe.mask_bands:
            width = self._within(recipe.mask_bands, self._pitched).abs()
            offset = bands - self._uniform(0, 1) * (len(bands) - width)
            fill = features.mean((1, 2, 3), keepdim=True)
            features = torch.where((offset >= 0) & (offset < width), fill, features)
        return features, shares.flatten()


def _band_numbers(features: Tensor) -> Tensor:
    return torch.arange(features.shape[2], device=features.device)[:, None]
