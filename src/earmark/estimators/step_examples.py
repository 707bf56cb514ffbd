"""What a head on a step encoder learns from: pooled windows and single steps of a clip's copies."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soxr
import torch
from numpy.typing import NDArray
from scipy import fft

from earmark.audio.decode import Samples
from earmark.datasets.clips import ABSENT, PRESENT
from earmark.embeddings.channel_simulator import (
    ChannelSimulator,
    db_to_amplitude,
    log_uniform,
    quantised,
)
from earmark.embeddings.step_encoder import StepEncoder
from earmark.estimators.step_head import pooled
from earmark.models.builtin_constants import RATE, STEP
from earmark.training.activity import Stretches, activity_of

_NATS_PER_DB = math.log(10) / 20  # Of the encoder's levels, which are magnitudes.
_PREPARED = 24  # The number of rooms, microphones and noises that copies choose from.
_SPEED_RANGE = 0.12  # The largest natural log of a copy's speed, either way.
_NOISE_UNDER_DB = (3, 30)
_NOISES = 24
_COPY_KINDS = ("band", "room", "noise", "rounding")
_ROUNDING_LEVELS = (5, 300)  # Up to the peak, as in a 16-bit file with far too little gain.

Rows = NDArray[np.float16]


class Examples(NamedTuple):
    """The square roots of an encoder's activations, each `(rows, features)`."""

    windows: Rows
    """For each window in turn, one row for itself and one for each of its copies."""
    active: Rows
    """Steps in which the clip's sound is heard."""
    inactive: Rows
    """Steps in which it is not."""


class ExampleMaker:
    """Encodes windows of `window` samples with `encoder`, with `steps` steps of each kind from one.

    Safe to call from several threads.
    """

    def __init__(self, encoder: StepEncoder, window: int, steps: int) -> None:
        self._encoder, self._window, self._steps = encoder, window, steps
        self._conditions = ChannelSimulator(fft.next_fast_len(window + RATE, real=True))
        rng, prepared = np.random.default_rng(0), range(_PREPARED)
        self._rooms = [self._conditions.room(rng) for _ in prepared]
        self._microphones = [self._conditions.equaliser(rng) for _ in prepared]
        self._noises = [self._conditions.noise(rng) for _ in prepared]

    def of_clip(
        self, windows: Samples, boxes: Sequence[Stretches], copies: int, rng: np.random.Generator
    ) -> Examples:
        """Return the examples of a clip.

        Args:
            windows: `(number, 1, samples)`.
            boxes: For each window, the clip's annotated events, in steps from the window's start.
            copies: How many times to encode each window again, as if recorded another way.
            rng: For the copies, and the choice of steps.
        """
        found = []
        for audio, own in zip(windows[:, 0], boxes, strict=True):
            speeds = np.exp(np.r_[0, rng.uniform(-_SPEED_RANGE, _SPEED_RANGE, copies)])
            # The random start gives a set with few copies all the kinds.
            first = rng.integers(len(_COPY_KINDS))
            kinds = [_COPY_KINDS[(first + n) % len(_COPY_KINDS)] for n in range(copies)]
            altered = [
                self._copy(audio, *pair, rng) for pair in zip(speeds[1:], kinds, strict=True)
            ]
            features, levels = self._encoder.encode(np.stack([audio, *altered])[:, None])
            roots, times = np.sqrt(features), np.arange(levels.shape[1])
            sounding = activity_of(levels[0, :, :, None], _NATS_PER_DB, own).sounding
            sources = np.rint(speeds[:, None] * times).astype(int).clip(max=times[-1])
            steps = (
                self._some(roots, sounding[sources] == kind, rng) for kind in (PRESENT, ABSENT)
            )
            found.append((_pooled(roots, levels), *steps))
        return Examples(*(np.concatenate(rows, dtype="f2") for rows in zip(*found, strict=True)))

    @functools.cached_property
    def negative_examples(self) -> Rows:
        """Pooled rows of the encoder's other sounds, and of noises from hiss to rumble."""
        rng = np.random.default_rng(1)
        noises = [self._conditions.noise(rng)[: self._window] for _ in range(_NOISES - 1)]
        white = rng.standard_normal(self._window, np.float32)
        features, levels = self._encoder.encode(0.1 * np.stack([white, *noises])[:, None])
        rows, others = _pooled(np.sqrt(features), levels), self._encoder.other_sounds
        return np.concatenate([rows] if others is None else [rows, others], dtype="f2")

    def _some(
        self, roots: Samples, allowed: NDArray[np.bool_], rng: np.random.Generator
    ) -> Samples:
        copies, steps = np.nonzero(allowed)
        chosen = rng.permutation(len(steps))[: self._steps]
        return roots[copies[chosen], steps[chosen]]

    def _copy(self, audio: Samples, speed: float, kind: str, rng: np.random.Generator) -> Samples:
        """Return `audio` at another speed, and changed by one `kind` of `_COPY_KINDS`."""
        conditions, choice = self._conditions, rng.integers(_PREPARED)
        changed = soxr.resample(audio, RATE * speed, RATE, "LQ")[: len(audio)]
        # A sound that filled the window still does.
        changed = np.pad(changed, (0, len(audio) - len(changed)), "symmetric")
        if kind == "band":
            band = conditions.band_pass(*log_uniform(rng, (150, 3000), (400, 5000)))
            return conditions.filtered(changed, band)
        if kind == "room":
            return conditions.filtered(changed, self._rooms[choice])
        if kind == "rounding":
            return quantised(changed, log_uniform(rng, *_ROUNDING_LEVELS))
        changed = conditions.filtered(changed, self._microphones[choice])
        noise = self._noises[rng.integers(_PREPARED)][rng.integers(RATE) :][: len(audio)]
        loudest = changed[: len(changed) // STEP * STEP].reshape(-1, STEP).std(1).max()
        return changed + noise * loudest * db_to_amplitude(-rng.uniform(*_NOISE_UNDER_DB))


def _pooled(roots: Samples, levels: Samples) -> Samples:
    return pooled(torch.from_numpy(roots), torch.from_numpy(levels)).numpy()
