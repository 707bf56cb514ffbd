"""The examples of one step: crops of clips, augmented and scaled, with their targets."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from earmark.data.clips import ABSENT, PRESENT, Indices
from earmark.models.spec import Design
from earmark.nn.standardize import Standardize
from earmark.training.augment import Augmenter
from earmark.training.backdrop import Backdrops
from earmark.training.batches import Batches
from earmark.training.hardware import moved

_UNDER_DB = (5.0, 30.0)
_CUT_SHARE, _SILENT_SHARE = 0.4, 0.4
_NOTHING, _STEADY_DB = -100.0, 0.5


@dataclass(frozen=True)
class Examples:
    features: Tensor
    targets: Tensor
    sounding: Tensor
    """`(batch, frames)`: PRESENT, ABSENT or MASKED."""
    shares: Tensor
    """Each clip's share of its mix. The rest is the clip before it."""


class ExampleMaker:
    def __init__(self, design: Design, batches: Batches, device: torch.device) -> None:
        self._recipe, self._front = design.recipe, design.front_end
        self._batches, self._device = batches, device
        self._moved = functools.partial(moved, device=device)
        self.backdrops = Backdrops(design.front_end, device)

    def make(
        self, clips: Indices, frames: int, scale: Standardize, rng: np.random.Generator
    ) -> Examples:
        recipe, size = self._recipe, len(clips)
        augmenter = Augmenter(recipe, size, rng, self._device)
        crops, sounding = self._batches.crops(clips, frames, augmenter.speeds(), rng)
        features = augmenter.recolour(self._moved(crops), self._front.nats_per_db)
        targets = self._batches.targets[clips]
        # The order of the clips is random, so the first few serve as well as any.
        shares = np.array([recipe.noises, recipe.chimeras, recipe.backdrop])
        noises, chimeras, backed = np.minimum((shares * size + rng.random()).astype(int), size)
        heard = self._moved(sounding)
        is_real = torch.arange(size, device=self._device) >= noises + chimeras
        if backed:
            own = slice(size - backed, size)
            features[own], heard[own] = self._in_place(features[own], heard[own], rng)
        if chimeras:
            own = slice(noises, noises + chimeras)
            colours = features.roll(-1, 0)[own]
            made = self.backdrops.chimeras(features[own], colours, rng)
            # A steady tone is nothing but its spectrum, so its chimera would be of its class.
            is_real[own] = self._is_steady(colours)
            features[own] = torch.where(is_real[own, None, None, None], features[own], made)
        if noises:
            made = self.backdrops.varied(noises, frames, rng)
            gaps_db = rng.uniform(0, _UNDER_DB[1], noises)
            features[:noises] = self.backdrops.under(made, features[:noises], gaps_db)
        wanted = self._moved(targets).masked_fill(~is_real[:, None], ABSENT)
        order = self._moved(rng.permutation(size))  # Mixup pairs neighbours.
        features, mix = augmenter.blend(scale(features[order]))
        return Examples(features, wanted[order], heard[order], mix)

    def _is_steady(self, features: Tensor) -> Tensor:
        levels = features.logsumexp((1, 2)).sort(1).values
        swings = levels[:, -1] - levels[:, levels.shape[1] // 2]
        return swings < _STEADY_DB * self._front.nats_per_db

    def _in_place(
        self, sounds: Tensor, sounding: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """As in a long recording: over a background, and some starting or stopping on the way."""
        beds, (size, frames) = self._beds(sounds, rng), sounding.shape
        is_cut, in_silence = rng.random((2, size)) < [[_CUT_SHARE], [_SILENT_SHARE]]
        reach = np.where(is_cut, rng.uniform(0.1, 0.7, (2, size)), 1) * frames
        before, after, muted = self._moved(np.array([*reach, is_cut & in_silence]))
        levels = sounds.amax((1, 2)) + _NOTHING * (sounding != PRESENT)
        offsets = torch.arange(frames, device=self._device) - levels.argmax(1, keepdim=True)
        outside = (offsets < -before[:, None]) | (offsets > after[:, None])
        sounds = sounds.masked_fill(outside[:, None, None], _NOTHING)
        mixed = torch.logaddexp(sounds, beds + _NOTHING * muted[:, None, None, None])
        return mixed, sounding.masked_fill(outside, ABSENT)

    def _beds(self, sounds: Tensor, rng: np.random.Generator) -> Tensor:
        """Made-up backgrounds or, for half of the sounds, the user's own."""
        size, frames, background = len(sounds), sounds.shape[3], self._batches.background
        beds = self.backdrops.varied(size, frames, rng)
        if len(background) and (real := size // 2):
            crops, _ = self._batches.crops(rng.choice(background, real), frames, np.ones(real), rng)
            beds[:real] = self._moved(crops)
        return self.backdrops.under(beds, sounds, rng.uniform(*_UNDER_DB, size))
