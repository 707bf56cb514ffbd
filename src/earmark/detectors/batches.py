"""A detector's training batches: augmented crops, mixed with each other, and their targets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from earmark.datasets.clips import MASKED, PRESENT, Indices
from earmark.detectors.excerpts import UNSURE, Excerpt
from earmark.models.spec import ModelConfig
from earmark.nn.standardize import Standardize
from earmark.training.augment import Augmenter
from earmark.training.features import Features
from earmark.training.hardware import to_device

_SAMPLED_FRAMES = 4096  # An excerpt's peak is looked for in at most this many frames.
# Of the crops, the share that lies on an event, with as many for each class. The others lie
# anywhere, which teaches what is background.
_ANCHORED_SHARE = 0.6
_PASTED_SHARE = 0.5  # Of the crops that are added to another, the share without its background.
_MIX_DB = 5.0  # The largest gain of an added crop, either way. More would hide faint calls.


class EventBatch(NamedTuple):
    """The input and the targets of one training step. A step in time is one spectrogram column."""

    features: Tensor
    """`(batch, 1, bands, steps)`, scaled."""
    sounding: Tensor
    """`(batch, steps, classes)`: whether the step lies in a box of the class."""
    uncertain: Tensor
    """`(batch, steps, classes)`: whether the class may sound there without a box."""
    weak: Tensor
    """`(batch, classes)`: whether the class is somewhere in the crop without a box."""


class EventBatches:
    """Makes batches on `device` for the model of `config`.

    Args:
        config: Its recipe gives the crops and their augmentation.
        excerpts: Those that are fitted on.
        features: Of these and other excerpts.
        places: Where each of `excerpts` is in `features`.
        device: That of the batches.

    Attributes:
        typical_peak: The median over excerpts of the highest log-mel value.
        crops_per_epoch: About how many crops cover the labelled sounds and as much background.
    """

    def __init__(
        self,
        config: ModelConfig,
        excerpts: Sequence[Excerpt],
        features: Features,
        places: Indices,
        device: torch.device,
    ) -> None:
        self._config, self._excerpts, self._device = config, excerpts, device
        self._frames, self._starts = features.frames, features.bounds[places]
        self._rate = config.front_end.sample_rate / config.front_end.hop_length
        lengths = np.array([one.stats.duration_s * self._rate for one in excerpts], np.intp)
        self._lengths = np.clip(lengths, 1, np.diff(features.bounds)[places])
        self._targets = np.stack([one.targets for one in excerpts])
        self._is_timed = np.zeros(self._targets.shape, bool)
        anchors, crop, cells = [], config.recipe.crop_frames, set()
        for number, one in enumerate(excerpts):
            self._is_timed[number, one.box_classes[one.box_classes != UNSURE]] = True
            for own in np.flatnonzero(one.targets == PRESENT):
                spans = one.boxes_s[one.box_classes == own] * self._rate
                spans = spans if len(spans) else np.array([[0.0, self._lengths[number]]])
                covered = {n for a, b in spans // crop for n in range(int(a), int(b) + 1)}
                cells |= {(number, n) for n in covered}
                # A run of many calls counts as the crops that it fills.
                anchors += [(number, a, b, own, len(covered) / len(spans)) for a, b in spans]
        *self._anchors, classes, weights = np.array(anchors).reshape(-1, 5).T
        weights = weights / np.bincount(classes.astype(int), weights)[classes.astype(int)]
        self._by_anchor, self._by_length = weights.cumsum(), self._lengths.cumsum()
        self.crops_per_epoch = min(2 * len(cells), int(np.ceil(self._lengths / crop).sum()))
        peaks = [
            self._frames[start : start + length : length // _SAMPLED_FRAMES + 1].max()
            for start, length in zip(self._starts, self._lengths, strict=True)
        ]
        self.typical_peak = float(np.median(peaks))

    def make(self, size: int, scale: Standardize, rng: np.random.Generator) -> EventBatch:
        """Return `size` crops, scaled by `scale`, with every choice drawn from `rng`."""
        recipe, front = self._config.recipe, self._config.front_end
        augmenter = Augmenter(recipe, size, rng, self._device)
        excerpts, positions = self._draw(augmenter.speeds(), rng)
        crops = torch.from_numpy(self._frames[self._starts[excerpts, None] + positions])
        features = to_device(crops, self._device).permute(0, 2, 3, 1)
        features = augmenter.shift_and_equalise(features, front.nats_per_db)
        targets = [to_device(one, self._device) for one in self._targets_at(excerpts, positions)]
        features, targets = self._mixed(features, targets, rng)
        features = augmenter.mix_and_mask(scale(features))[0]
        return EventBatch(features, *targets)

    def _mixed(
        self, features: Tensor, targets: list[Tensor], rng: np.random.Generator
    ) -> tuple[Tensor, list[Tensor]]:
        """Add the previous crop to some crops, as powers, with the union of their targets."""
        size, exponent = len(features), 2 / self._config.front_end.power
        is_mixed, is_pasted, gains = (
            to_device(one, self._device)[:, None, None, None]
            for one in (
                rng.random(size) < self._config.recipe.backdrop,
                rng.random(size) < _PASTED_SHARE,
                10 ** rng.uniform(-_MIX_DB / 10, _MIX_DB / 10, size),
            )
        )
        # Crops are brought to a like background level first.
        levels = features.mean((1, 2, 3), keepdim=True)
        powers = ((features - levels) * exponent).exp()
        # Spectral subtraction leaves the calls without their own background.
        calls = (powers - 2 * powers[..., ::8].median(3, keepdim=True).values).clamp_min(0)
        added = torch.where(is_pasted, calls, powers).roll(1, 0) * gains * is_mixed
        united = [
            one | one.roll(1, 0) & is_mixed.view(-1, *[1] * (one.ndim - 1)) for one in targets
        ]
        return (powers + added).log() / exponent + levels, united

    def _draw(self, speeds: np.ndarray, rng: np.random.Generator) -> tuple[Indices, Indices]:
        """Return each crop's excerpt, and the frames `(crops, steps)` in it."""
        size, crop = len(speeds), self._config.recipe.crop_frames
        excerpts = self._by_length.searchsorted(rng.random(size) * self._by_length[-1])
        centres = rng.random(size) * self._lengths[excerpts]
        if len(self._by_anchor):
            chosen = self._by_anchor.searchsorted(rng.random(size) * self._by_anchor[-1])
            own, first, last = (column[chosen] for column in self._anchors)
            is_anchored = rng.random(size) < _ANCHORED_SHARE
            excerpts = np.where(is_anchored, own.astype(np.intp), excerpts)
            centres = np.where(is_anchored, first + (last - first) * rng.random(size), centres)
        lengths, spans = self._lengths[excerpts], speeds * (crop - 1)
        starts = centres - spans * rng.uniform(0.1, 0.9, size)
        starts = np.where(spans < lengths, starts.clip(0, lengths - 1 - spans), starts)
        positions = np.rint(starts[:, None] + speeds[:, None] * np.arange(crop)).astype(np.intp)
        # An excerpt that is shorter than a crop repeats.
        return excerpts, positions % lengths[:, None]

    def _targets_at(self, excerpts: Indices, positions: Indices) -> tuple[np.ndarray, ...]:
        targets = self._targets[excerpts]
        weak = (targets == PRESENT) & ~self._is_timed[excerpts]
        sounding = np.zeros((*positions.shape, targets.shape[1] + 1), bool)
        for row, number, frames in zip(sounding, excerpts, positions, strict=True):
            excerpt = self._excerpts[number]
            starts, ends = np.ceil(excerpt.boxes_s * self._rate).T
            ends = np.maximum(ends, starts + 1)
            for box in np.flatnonzero((ends > frames.min()) & (starts <= frames.max())):
                row[:, excerpt.box_classes[box]] |= (frames >= starts[box]) & (frames < ends[box])
        uncertain = sounding[..., UNSURE, None] | (weak | (targets == MASKED))[:, None]
        return sounding[..., :UNSURE], uncertain, weak
