"""Synthetic log-mel features of no class, for use as backgrounds and as negative examples."""

import functools
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from earmark.models.spec import FrontEnd
from earmark.training.hardware import to_device

_BANK_FRAMES = 1500  # The least length of the white noise from which all others are cut.
_RANGE_DB = 70  # The sources of a hybrid are floored this far under their peaks.


class BackgroundMixer:
    """Makes features `(batch, channels, bands, frames)` for the front end `front`, on `device`."""

    def __init__(self, front: FrontEnd, device: torch.device) -> None:
        self._front, self._device = front, device
        self._tensor = functools.partial(to_device, device=device)
        frames = max(_BANK_FRAMES, front.window_frames)
        shape = (front.channels, frames * front.hop_length + 4096)
        white = torch.from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32))
        self._white = front.log_mel().uncentred(white).to(device)

    def coloured_noises(self, frames: int, peaks: list[float]) -> Tensor:
        """Make `frames` of seven noises from white to brown, each at every level in `peaks`."""
        front = self._front
        hz = front.band_centres_hz().to(self._device)[:, None]
        colours = [self._white[..., :frames] - n * hz.log() * front.power / 6 for n in range(7)]
        return torch.stack([noise - noise.max() + peak for noise in colours for peak in peaks])

    def modulated_noises(self, size: int, frames: int, rng: np.random.Generator) -> Tensor:
        """Make `size` noises of `frames`, with random spectra that vary in time like ambience."""
        bands = self._front.bands

        def uniform(low: float, high: float) -> Tensor:
            return self._tensor(rng.uniform(low, high, (size, 1, 1, 1)))

        def smooth_noise(rows: int, columns: int) -> Tensor:
            knots = self._tensor(rng.standard_normal((size, 1, rows, max(columns, 1))))
            return functional.interpolate(
                knots, (bands, frames), mode="bilinear", align_corners=True
            )

        height = torch.linspace(0, 1, bands, device=self._device)[:, None]
        decibels = smooth_noise(8, 1) * uniform(0, 5) - uniform(-5, 55) * height ** uniform(
            0.4, 1.2
        )
        decibels += 6 * smooth_noise(2, frames // 25) * uniform(0, 1) ** 2
        decibels += smooth_noise(10, frames // 6) * uniform(0, 6) + smooth_noise(
            40, frames // 8
        ) * uniform(0, 5)
        decibels += 5 * smooth_noise(bands, 1) * uniform(0, 1) ** 2
        starts = rng.integers(self._white.shape[2] - frames + 1, size=size)
        white = torch.stack([self._white[..., start : start + frames] for start in starts])
        return white + decibels * self._front.nats_per_db

    def at_snr(self, backgrounds: Tensor, sounds: Tensor, snr_db: np.ndarray) -> Tensor:
        """Return `backgrounds` with their mean level `snr_db` under the loud parts of `sounds`."""
        own, levels = (x.logsumexp((1, 2), keepdim=True) for x in (backgrounds, sounds))
        mean = own.logsumexp(3, keepdim=True) - math.log(own.shape[3])
        loud = (2 * levels).logsumexp(3, keepdim=True) - levels.logsumexp(3, keepdim=True)
        gap = self._tensor(snr_db.reshape(-1, 1, 1, 1)) * self._front.nats_per_db
        return backgrounds - mean + loud - gap

    def hybrids(self, patterns: Tensor, spectra: Tensor, rng: np.random.Generator) -> Tensor:
        """Put the modulation of `patterns`, moved to other bands, on the means of `spectra`."""
        depth, bands = _RANGE_DB * self._front.nats_per_db, self._front.bands
        patterns, spectra = (
            x.maximum(x.amax((1, 2, 3), keepdim=True) - depth) for x in (patterns, spectra)
        )
        shift = int(rng.integers(bands // 4, 3 * bands // 4))
        modulation = (patterns - patterns.mean(3, keepdim=True)).roll(shift, 2)
        return modulation + spectra.mean(3, keepdim=True)
