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

_SNR_DB = (5.0, 30.0)  # The range of signal-to-noise ratios for mixing in a background.
_CUT_SHARE = 0.4  # Of the sounds that get a background, the share that starts or stops in the crop.
_SILENT_SHARE = 0.4  # Of those, the share whose background is silence.
_SILENCE = -100.0  # A log-mel value far under any floor.
_STEADY_DB = 0.5  # A sound is steady if its peak level is within this of its median.


@dataclass(frozen=True)
class TrainingBatch:
    """The input and targets of one training step."""

    features: Tensor
    """Scaled log-mel features, `(batch, channels, bands, frames)`."""
    targets: Tensor
    """`(batch, classes)`: PRESENT, ABSENT or MASKED."""
    sounding: Tensor
    """`(batch, frames)`: whether the clip's sound is PRESENT, ABSENT or MASKED in each frame."""
    shares: Tensor
    """Each clip's mixup weight. The rest is that of the previous clip in the batch."""


class BatchBuilder:
    """Makes batches on `device` from the crops of `sampler`, augmented as `config` says."""

    def __init__(self, config: ModelConfig, sampler: CropSampler, device: torch.device) -> None:
        self._recipe, self._front = config.recipe, config.front_end
        self._sampler, self._device = sampler, device
        self._to_device = functools.partial(to_device, device=device)
        self.backgrounds = BackgroundMixer(config.front_end, device)

    def make(
        self, clips: Indices, frames: int, scale: Standardize, rng: np.random.Generator
    ) -> TrainingBatch:
        """Crop `clips` to `frames`, augment them with draws from `rng`, and apply `scale`."""
        recipe, size = self._recipe, len(clips)
        augmenter = Augmenter(recipe, size, rng, self._device)
        crops, sounding = self._sampler.crops(clips, frames, augmenter.speeds(), rng)
        features = augmenter.shift_and_equalise(self._to_device(crops), self._front.nats_per_db)
        targets = self._sampler.targets[clips]
        # The order of the clips is random, so the first few serve as well as any.
        shares = np.array([recipe.noises, recipe.chimeras, recipe.backdrop])
        noises, hybrids, with_background = np.minimum(
            (shares * size + rng.random()).astype(int), size
        )
        activity = self._to_device(sounding)
        is_real = torch.arange(size, device=self._device) >= noises + hybrids
        if with_background:
            rows = slice(size - with_background, size)
            features[rows], activity[rows] = self._mix_with_background(
                features[rows], activity[rows], rng
            )
        if hybrids:
            rows = slice(noises, noises + hybrids)
            spectra = features.roll(-1, 0)[rows]
            synthetic = self.backgrounds.hybrids(features[rows], spectra, rng)
            # A steady tone is nothing but its spectrum, so its hybrid would be of its class.
            is_real[rows] = self._is_steady(spectra)
            features[rows] = torch.where(is_real[rows, None, None, None], features[rows], synthetic)
        if noises:
            synthetic = self.backgrounds.modulated_noises(noises, frames, rng)
            snrs_db = rng.uniform(0, _SNR_DB[1], noises)
            features[:noises] = self.backgrounds.at_snr(synthetic, features[:noises], snrs_db)
        batch_targets = self._to_device(targets).masked_fill(~is_real[:, None], ABSENT)
        order = self._to_device(rng.permutation(size))  # Mixup pairs neighbours.
        features, mix = augmenter.mix_and_mask(scale(features[order]))
        return TrainingBatch(features, batch_targets[order], activity[order], mix)

    def _is_steady(self, features: Tensor) -> Tensor:
        levels = features.logsumexp((1, 2)).sort(1).values
        crests = levels[:, -1] - levels[:, levels.shape[1] // 2]
        return crests < _STEADY_DB * self._front.nats_per_db

    def _mix_with_background(
        self, sounds: Tensor, sounding: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Imitate a long recording: add backgrounds, and cut some sounds short at either end."""
        backgrounds, (size, frames) = self._draw_backgrounds(sounds, rng), sounding.shape
        is_cut, in_silence = rng.random((2, size)) < [[_CUT_SHARE], [_SILENT_SHARE]]
        reach = np.where(is_cut, rng.uniform(0.1, 0.7, (2, size)), 1) * frames
        before, after, muted = self._to_device(np.array([*reach, is_cut & in_silence]))
        levels = sounds.amax((1, 2)) + _SILENCE * (sounding != PRESENT)
        offsets = torch.arange(frames, device=self._device) - levels.argmax(1, keepdim=True)
        outside = (offsets < -before[:, None]) | (offsets > after[:, None])
        sounds = sounds.masked_fill(outside[:, None, None], _SILENCE)
        mixed = torch.logaddexp(sounds, backgrounds + _SILENCE * muted[:, None, None, None])
        return mixed, sounding.masked_fill(outside, ABSENT)

    def _draw_backgrounds(self, sounds: Tensor, rng: np.random.Generator) -> Tensor:
        """Return synthetic backgrounds or, for half of the sounds, any that the data set has."""
        size, frames, background = len(sounds), sounds.shape[3], self._sampler.background
        backgrounds = self.backgrounds.modulated_noises(size, frames, rng)
        if len(background) and (real := size // 2):
            crops, _ = self._sampler.crops(rng.choice(background, real), frames, np.ones(real), rng)
            backgrounds[:real] = self._to_device(crops)
        return self.backgrounds.at_snr(backgrounds, sounds, rng.uniform(*_SNR_DB, size))
