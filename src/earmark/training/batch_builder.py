"""The examples of one step: crops of clips, augmented and scaled, with their targets."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from earmark.datasets.clips import ABSENT, PRESENT, Indices
from earmark.models.spec import ModelConfig
from earmark.nn.standardize import Standardize
from earmark.training.augment import Augmenter
from earmark.training.backgrounds import BackgroundMixer
from earmark.training.hardware import to_device
from earmark.training.sampler import CropSampler

_UNDER_DB = (5.0, 30.0)
_CUT_SHARE, _SILENT_SHARE = 0.4, 0.4
_NOTHING, _STEADY_DB = -100.0, 0.5


@dataclass(frozen=True)
class TrainingBatch:
    features: Tensor
    targets: Tensor
    sounding: Tensor
    """`(batch, frames)`: PRESENT, ABSENT or MASKED."""
    shares: Tensor
    """Each clip's share of its mix. The rest is the clip before it."""


class BatchBuilder:
    def __init__(self, config: ModelConfig, batches: CropSampler, device: torch.device) -> None:
        self._recipe, self._front = config.recipe, config.front_end
        self._batches, self._device = batches, device
        self._to_device = functools.partial(to_device, device=device)
        self.backgrounds = BackgroundMixer(config.front_end, device)

    def make(
        self, clips: Indices, frames: int, scale: Standardize, rng: np.random.Generator
    ) -> TrainingBatch:
        recipe, size = self._recipe, len(clips)
        augmenter = Augmenter(recipe, size, rng, self._device)
        crops, sounding = self._batches.crops(clips, frames, augmenter.speeds(), rng)
        features = augmenter.recolour(self._to_device(crops), self._front.nats_per_db)
        targets = self._batches.targets[clips]
        # The order of the clips is random, so the first few serve as well as any.
        shares = np.array([recipe.noises, recipe.chimeras, recipe.backdrop])
        noises, chimeras, backed = np.minimum((shares * size + rng.random()).astype(int), size)
        heard = self._to_device(sounding)
        is_real = torch.arange(size, device=self._device) >= noises + chimeras
        if backed:
            own = slice(size - backed, size)
            features[own], heard[own] = self._over_background(features[own], heard[own], rng)
        if chimeras:
            own = slice(noises, noises + chimeras)
            colours = features.roll(-1, 0)[own]
            made = self.backgrounds.chimeras(features[own], colours, rng)
            # A steady tone is nothing but its spectrum, so its chimera would be of its class.
            is_real[own] = self._is_steady(colours)
            features[own] = torch.where(is_real[own, None, None, None], features[own], made)
        if noises:
            made = self.backgrounds.varied(noises, frames, rng)
            gaps_db = rng.uniform(0, _UNDER_DB[1], noises)
            features[:noises] = self.backgrounds.under(made, features[:noises], gaps_db)
        wanted = self._to_device(targets).masked_fill(~is_real[:, None], ABSENT)
        order = self._to_device(rng.permutation(size))  # Mixup pairs neighbours.
        features, mix = augmenter.blend(scale(features[order]))
        return TrainingBatch(features, wanted[order], heard[order], mix)

    def _is_steady(self, features: Tensor) -> Tensor:
        levels = features.logsumexp((1, 2)).sort(1).values
        swings = levels[:, -1] - levels[:, levels.shape[1] // 2]
        return swings < _STEADY_DB * self._front.nats_per_db

    def _over_background(
        self, sounds: Tensor, sounding: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """As in a long recording: over a background, and some starting or stopping on the way."""
        backgrounds, (size, frames) = self._draw_backgrounds(sounds, rng), sounding.shape
        is_cut, in_silence = rng.random((2, size)) < [[_CUT_SHARE], [_SILENT_SHARE]]
        reach = np.where(is_cut, rng.uniform(0.1, 0.7, (2, size)), 1) * frames
        before, after, muted = self._to_device(np.array([*reach, is_cut & in_silence]))
        levels = sounds.amax((1, 2)) + _NOTHING * (sounding != PRESENT)
        offsets = torch.arange(frames, device=self._device) - levels.argmax(1, keepdim=True)
        outside = (offsets < -before[:, None]) | (offsets > after[:, None])
        sounds = sounds.masked_fill(outside[:, None, None], _NOTHING)
        mixed = torch.logaddexp(sounds, backgrounds + _NOTHING * muted[:, None, None, None])
        return mixed, sounding.masked_fill(outside, ABSENT)

    def _draw_backgrounds(self, sounds: Tensor, rng: np.random.Generator) -> Tensor:
        """Made-up backgrounds or, for half of the sounds, the user's own."""
        size, frames, background = len(sounds), sounds.shape[3], self._batches.background
        backgrounds = self.backgrounds.varied(size, frames, rng)
        if len(background) and (real := size // 2):
            crops, _ = self._batches.crops(rng.choice(background, real), frames, np.ones(real), rng)
            backgrounds[:real] = self._to_device(crops)
        return self.backgrounds.under(backgrounds, sounds, rng.uniform(*_UNDER_DB, size))
