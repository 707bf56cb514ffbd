"""Sounds of no class, made up in the log-mel domain: backgrounds, and things to reject."""

import functools
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from earmark.models.spec import FrontEnd
from earmark.training.hardware import to_device

_BANK_FRAMES = 1500
_DEPTH_DB = 70


class BackgroundMixer:
    def __init__(self, front: FrontEnd, device: torch.device) -> None:
        self._front, self._device = front, device
        self._tensor = functools.partial(to_device, device=device)
        frames = max(_BANK_FRAMES, front.window_frames)
        shape = (front.channels, frames * front.hop_length + 4096)
        white = torch.from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32))
        self._white = front.log_mel().uncentred(white).to(device)

    def plain(self, frames: int, peaks: list[float]) -> Tensor:
        """Noise from white through pink to brown, each at every one of `peaks`."""
        front = self._front
        hz = front.band_centres_hz().to(self._device)[:, None]
        colours = [self._white[..., :frames] - n * hz.log() * front.power / 6 for n in range(7)]
        return torch.stack([noise - noise.max() + peak for noise in colours for peak in peaks])

    def varied(self, size: int, frames: int, rng: np.random.Generator) -> Tensor:
        """Noise of any colour that swells and flickers, as rooms, wind and crowds do."""
        bands = self._front.bands

        def uniform(low: float, high: float) -> Tensor:
            return self._tensor(rng.uniform(low, high, (size, 1, 1, 1)))

        def field(rows: int, columns: int) -> Tensor:
            knots = self._tensor(rng.standard_normal((size, 1, rows, max(columns, 1))))
            return functional.interpolate(
                knots, (bands, frames), mode="bilinear", align_corners=True
            )

        height = torch.linspace(0, 1, bands, device=self._device)[:, None]
        decibels = field(8, 1) * uniform(0, 5) - uniform(-5, 55) * height ** uniform(0.4, 1.2)
        decibels += 6 * field(2, frames // 25) * uniform(0, 1) ** 2
        decibels += field(10, frames // 6) * uniform(0, 6) + field(40, frames // 8) * uniform(0, 5)
        decibels += 5 * field(bands, 1) * uniform(0, 1) ** 2
        starts = rng.integers(self._white.shape[2] - frames + 1, size=size)
        white = torch.stack([self._white[..., start : start + frames] for start in starts])
        return white + decibels * self._front.nats_per_db

    def under(self, backgrounds: Tensor, sounds: Tensor, under_db: np.ndarray) -> Tensor:
        """`backgrounds`, moved to that far under the loud moments of `sounds`."""
        own, levels = (x.logsumexp((1, 2), keepdim=True) for x in (backgrounds, sounds))
        mean = own.logsumexp(3, keepdim=True) - math.log(own.shape[3])
        loud = (2 * levels).logsumexp(3, keepdim=True) - levels.logsumexp(3, keepdim=True)
        gap = self._tensor(under_db.reshape(-1, 1, 1, 1)) * self._front.nats_per_db
        return backgrounds - mean + loud - gap

    def chimeras(self, patterns: Tensor, colours: Tensor, rng: np.random.Generator) -> Tensor:
        """One clip's pattern in time, moved to other bands and given another clip's spectrum."""
        depth, bands = _DEPTH_DB * self._front.nats_per_db, self._front.bands
        patterns, colours = (
            x.maximum(x.amax((1, 2, 3), keepdim=True) - depth) for x in (patterns, colours)
        )
        shift = int(rng.integers(bands // 4, 3 * bands // 4))
        to_device = (patterns - patterns.mean(3, keepdim=True)).roll(shift, 2)
        return to_device + colours.mean(3, keepdim=True)
