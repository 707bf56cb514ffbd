"""Augmentation of log-mel features `(batch, channels, bands, frames)`, a batch at a time."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from earmark.models.spec import Recipe
from earmark.training.hardware import to_device

_RIPPLE_KNOTS = 8  # The control points of the random equalisation curve.


class Augmenter:
    """The augmentation in `recipe` for one batch of `size` clips on `device`, drawn from `rng`."""

    def __init__(
        self, recipe: Recipe, size: int, rng: np.random.Generator, device: torch.device
    ) -> None:
        self._recipe, self._rng, self._device = recipe, rng, device
        self._size = size
        self._changes_speed, self._changes_pitch, self._changes_level = (
            rng.random((3, self._size)) >= recipe.spared
        )

    def _tensor(self, values: np.ndarray) -> Tensor:
        """Reshape a value for each clip, or for each clip and band, to broadcast over features."""
        return to_device(values.reshape(self._size, 1, -1, 1), self._device)

    def _uniform(self, low: float, high: float) -> Tensor:
        return self._tensor(self._rng.uniform(low, high, self._size))

    def _symmetric(self, limit: float, chosen: np.ndarray, rows: int = 1) -> Tensor:
        """Draw uniformly within plus or minus `limit` for the `chosen` clips; others get 0."""
        return self._tensor(self._rng.uniform(-limit, limit, (self._size, rows)) * chosen[:, None])

    def speeds(self) -> np.ndarray:
        """Draw each clip's time-stretch factor, `(batch,)`."""
        stretch = self._recipe.stretch
        speeds: np.ndarray = np.exp(
            self._rng.uniform(-stretch, stretch, self._size) * self._changes_speed
        )
        return speeds

    def shift_and_equalise(self, features: Tensor, nats_per_db: float) -> Tensor:
        """Apply a pitch shift, gain, tilt and equalisation to unscaled `features`.

        `nats_per_db` is the change in a feature for 1 dB.
        """
        recipe, bands = self._recipe, _band_numbers(features)
        top = len(bands) - 1
        if recipe.shift_bands:
            sources = (bands + self._symmetric(recipe.shift_bands, self._changes_pitch)).clamp(
                0, top
            )
            features = (1 - (sources - bands.T).abs()).clamp_min(0) @ features
        if recipe.gain_db or recipe.tilt_db or recipe.ripple_db:
            knots = self._symmetric(recipe.ripple_db, self._changes_level, _RIPPLE_KNOTS)
            ripple = functional.interpolate(
                knots, (top + 1, 1), mode="bilinear", align_corners=True
            )
            tilt = self._symmetric(recipe.tilt_db, self._changes_level) * (2 * bands / top - 1)
            gain = self._symmetric(recipe.gain_db, self._changes_level)
            features = features + (gain + tilt + ripple) * nats_per_db
        return features

    def mix_and_mask(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Apply a contrast change, mixup and SpecAugment's frequency mask to scaled `features`.

        Returns:
            The features, and each clip's mixup weight `(batch,)`. The rest of the weight is that of
            the previous clip in the batch.
        """
        recipe, bands = self._recipe, _band_numbers(features)
        shares = self._tensor(np.ones(self._size))
        if recipe.contrast:
            peaks = features.amax((1, 2, 3), keepdim=True)
            features = peaks.lerp(
                features, self._symmetric(recipe.contrast, self._changes_level).exp()
            )
        if recipe.mixup:
            drawn = self._rng.beta(recipe.mixup, recipe.mixup, self._size)
            shares = self._tensor(np.maximum(drawn, 1 - drawn))
            features = features.roll(1, 0).lerp(features, shares)
        if recipe.mask_bands:
            width = self._symmetric(recipe.mask_bands, self._changes_pitch).abs()
            offset = bands - self._uniform(0, 1) * (len(bands) - width)
            fill = features.mean((1, 2, 3), keepdim=True)
            features = torch.where((offset >= 0) & (offset < width), fill, features)
        return features, shares.flatten()


def _band_numbers(features: Tensor) -> Tensor:
    return torch.arange(features.shape[2], device=features.device)[:, None]
