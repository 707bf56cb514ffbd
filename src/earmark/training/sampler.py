"""Which clips, and which frames of them, each step sees. Draws depend only on seed and step."""

import functools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earmark.datasets.clips import ABSENT, PRESENT, Indices, strata_of
from earmark.models.spec import FrontEnd, Recipe
from earmark.training.activity import activity_of
from earmark.training.training_set import TrainingSet

_MAX_DRAWS_PER_CLIP = 8  # In one epoch, before class balancing. Long clips are drawn more often.
_SAMPLE_FRAMES = 100_000  # The input scaling is estimated from this many frames.


class CropSampler:
    """Draws clips and crops from `training_set`, for the front end `front` and the `recipe`.

    Clips are numbered by their position in `training_set.fit`.

    Attributes:
        background: The clips that have no class.
        class_draws: How often each class is drawn in an epoch.
        typical_peak: The median over clips of the highest log-mel value.
        typical_crest_db: The median over clips of the peak's height over the median level.
    """

    def __init__(self, training_set: TrainingSet, front: FrontEnd, recipe: Recipe) -> None:
        bounds, targets = training_set.features.bounds, training_set.targets
        self._frames = training_set.features.frames
        self._recipe = recipe
        self._seed = training_set.seed
        self._starts, self._lengths = bounds[training_set.fit], np.diff(bounds)[training_set.fit]
        is_empty = ((targets == ABSENT).mean(1) > 0.5) & (targets != PRESENT).all(1)
        self.targets, self.background = targets, np.flatnonzero(is_empty)
        window = front.window_frames
        self.crop_frames = min(recipe.crop_frames or window, window)
        self.finish_frames = min(recipe.finish_frames or window, window)
        self._measure_activity(training_set, front)
        draws = np.clip(self._lengths // self.finish_frames, 1, _MAX_DRAWS_PER_CLIP).astype(float)
        strata, classes = strata_of(targets), targets.shape[1]
        self._draws = _balanced(draws, strata, classes) if recipe.balance_classes else draws
        self.class_draws = np.bincount(strata, self._draws, classes + 1)[:classes]
        self.steps_per_epoch = max(1, round(self._draws.sum() / recipe.batch_size))
        self._order = functools.lru_cache(1)(self._shuffled)

    def _measure_activity(self, training_set: TrainingSet, front: FrontEnd) -> None:
        """Weight frames by activity, so that crops favour the sound and avoid padding."""
        firsts = self._activity_starts = np.concatenate([[0], self._lengths.cumsum()])
        self._activity, self._sounding = np.zeros(firsts[-1] + 1), np.zeros(firsts[-1], np.int8)
        peaks, crests_db, frame_rate = [], [], front.sample_rate / front.hop_length
        for index, (start, length) in enumerate(zip(self._starts, self._lengths, strict=True)):
            boxes_s = training_set.boxes_s[index] if training_set.boxes_s else ()
            boxes = [(begin * frame_rate, end * frame_rate) for begin, end in boxes_s]
            found = activity_of(self._frames[start : start + length], front.nats_per_db, boxes)
            self._activity[firsts[index] + 1 : firsts[index + 1] + 1] = found.weights
            self._sounding[firsts[index] : firsts[index + 1]] = found.sounding
            peaks.append(found.peak)
            crests_db.append(found.crest_db)
        self._activity.cumsum(out=self._activity)
        self.typical_peak, self.typical_crest_db = np.median([peaks, crests_db], axis=1).tolist()

    def sample_frames(self) -> Tensor:
        """Draw `(channels, bands, frames)` from all over the clips, for input statistics."""
        rng = np.random.default_rng(self._seed)
        clips = rng.integers(len(self._starts), size=_SAMPLE_FRAMES)
        rows = np.sort(self._starts[clips] + rng.integers(self._lengths[clips]))
        return torch.from_numpy(self._frames[rows]).permute(1, 2, 0)

    def clips_at(self, step: int) -> Indices:
        """Return the clips in the batch of `step`."""
        epoch, within = divmod(step, self.steps_per_epoch)
        size = self._recipe.batch_size
        return self._order(epoch)[within * size : (within + 1) * size]

    def _shuffled(self, epoch: int) -> Indices:
        rng = np.random.default_rng([self._seed, epoch, 1])
        size = self.steps_per_epoch * self._recipe.batch_size
        # Systematic sampling gives each clip its expected number of draws to within one.
        edges = self._draws.cumsum() / self._draws.sum()
        drawn = edges.searchsorted((np.arange(size) + rng.random()) / size)
        return rng.permutation(drawn.clip(max=len(edges) - 1))

    def crops(
        self, clips: Indices, frames: int, speeds: np.ndarray, rng: np.random.Generator
    ) -> tuple[Tensor, NDArray[np.int8]]:
        """Cut a random crop of `frames` from each of `clips`, time-stretched by its `speeds`.

        Returns:
            The features `(batch, channels, bands, frames)`, and whether the sound is PRESENT,
            ABSENT or MASKED in each frame, `(batch, frames)`.
        """
        size = len(clips)
        span, last = speeds * (frames - 1), self._lengths[clips] - 1
        first = self._activity_starts[clips]
        mass = rng.uniform(self._activity[first], self._activity[first + last + 1])
        active = self._activity.searchsorted(mass, "right") - 1 - first
        start = active - span * rng.uniform(0.1, 0.9, size)
        slack = last - span
        start = np.where(slack >= 0, start.clip(0, slack), slack * rng.random(size))
        positions = np.rint(start[:, None] + speeds[:, None] * np.arange(frames)).astype(np.intp)
        positions = positions.clip(0, last[:, None])
        features = torch.from_numpy(self._frames[self._starts[clips, None] + positions])
        return features.permute(0, 2, 3, 1), self._sounding[first[:, None] + positions]


def _balanced(draws: np.ndarray, strata: Indices, classes: int) -> np.ndarray:
    """Weight `draws` for square-root class balancing, with background at most half an epoch."""
    totals = np.bincount(strata, draws, classes + 1)
    wanted = np.sqrt(totals)
    if totals[:classes].any():
        wanted *= totals[:classes].sum() / wanted[:classes].sum()
        wanted[classes] = min(totals[classes], wanted[:classes].sum())
    balanced: np.ndarray = draws * wanted[strata] / totals[strata]
    return balanced
