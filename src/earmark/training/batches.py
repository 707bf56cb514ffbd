"""Which clips, and which frames of them, each step sees. Draws depend only on seed and step."""

import functools

import numpy as np
import torch
from torch import Tensor

from earmark.data.clips import Indices, Targets, strata_of
from earmark.models.spec import FrontEnd, Recipe
from earmark.training.features import Features

_MAX_DRAWS_A_CLIP = 8
_ACTIVE_RANGE_DB = 40
_SAMPLE_FRAMES = 100_000


class Batches:
    def __init__(
        self,
        features: Features,
        fit: Indices,
        targets: Targets,
        front: FrontEnd,
        recipe: Recipe,
        seed: int,
    ) -> None:
        """`targets` are those of the clips in `fit`."""
        self._frames, self._recipe, self._seed = features.frames, recipe, seed
        self._starts, self._lengths = features.bounds[fit], np.diff(features.bounds)[fit]
        window = front.window_frames
        self.crop_frames = min(recipe.crop_frames or window, window)
        self.finish_frames = min(recipe.finish_frames or window, window)
        self._survey_levels(front.nats_per_db)
        draws = np.clip(self._lengths // self.finish_frames, 1, _MAX_DRAWS_A_CLIP).astype(float)
        strata, classes = strata_of(targets), targets.shape[1]
        self._draws = _balanced(draws, strata, classes) if recipe.balance_classes else draws
        self.class_draws = np.bincount(strata, self._draws, classes + 1)[:classes]
        self.steps_per_epoch = max(1, round(self._draws.sum() / recipe.batch_size))
        self._order = functools.lru_cache(1)(self._shuffled)

    def _survey_levels(self, nats_per_db: float) -> None:
        """Crops favour the moments at which a clip is active, and never fall on its padding."""
        peaks, activity = [], []
        for start, length in zip(self._starts, self._lengths, strict=True):
            levels = self._frames[start : start + length].max(axis=(1, 2))
            peaks.append(levels.max())
            under_db = (peaks[-1] - levels) / nats_per_db
            activity.append(10 ** (-under_db / 40) * (under_db < _ACTIVE_RANGE_DB))
        self.typical_peak = float(np.median(peaks))
        self._activity = np.concatenate([[0], *activity]).cumsum(dtype=np.float64)
        self._activity_starts = np.concatenate([[0], self._lengths.cumsum()])

    def sample_frames(self) -> Tensor:
        """Frames `(channels, bands, frames)` from all over the clips, for input statistics."""
        rng = np.random.default_rng(self._seed)
        clips = rng.integers(len(self._starts), size=_SAMPLE_FRAMES)
        rows = np.sort(self._starts[clips] + rng.integers(self._lengths[clips]))
        return torch.from_numpy(self._frames[rows]).permute(1, 2, 0)

    def clips_at(self, step: int) -> Indices:
        epoch, within = divmod(step, self.steps_per_epoch)
        size = self._recipe.batch_size
        return self._order(epoch)[within * size : (within + 1) * size]

    def _shuffled(self, epoch: int) -> Indices:
        rng = np.random.default_rng([self._seed, epoch, 1])
        size = self.steps_per_epoch * self._recipe.batch_size
        # Evenly spaced draws give each clip its share to within one.
        edges = self._draws.cumsum() / self._draws.sum()
        drawn = edges.searchsorted((np.arange(size) + rng.random()) / size)
        return rng.permutation(drawn.clip(max=len(edges) - 1))

    def crops(
        self, clips: Indices, frames: int, rate: np.ndarray, rng: np.random.Generator
    ) -> Tensor:
        """`(batch, channels, bands, frames)`, each read at its `rate`. Order is kept."""
        size = len(clips)
        span, last = rate * (frames - 1), self._lengths[clips] - 1
        first = self._activity_starts[clips]
        mass = rng.uniform(self._activity[first], self._activity[first + last + 1])
        active = self._activity.searchsorted(mass, "right") - 1 - first
        start = active - span * rng.uniform(0.1, 0.9, size)
        room = last - span
        start = np.where(room >= 0, start.clip(0, room), room * rng.random(size))
        positions = np.rint(start[:, None] + rate[:, None] * np.arange(frames)).astype(np.intp)
        rows = self._starts[clips, None] + positions.clip(0, last[:, None])
        return torch.from_numpy(self._frames[rows]).permute(0, 2, 3, 1)


def _balanced(draws: np.ndarray, strata: Indices, classes: int) -> np.ndarray:
    """Halve the imbalance, in log terms, and keep background to half of each epoch."""
    totals = np.bincount(strata, draws, classes + 1)
    wanted = np.sqrt(totals)
    if totals[:classes].any():
        wanted *= totals[:classes].sum() / wanted[:classes].sum()
        wanted[classes] = min(totals[classes], wanted[:classes].sum())
    balanced: np.ndarray = draws * wanted[strata] / totals[strata]
    return balanced
