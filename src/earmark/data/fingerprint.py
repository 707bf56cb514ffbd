"""Finding clips that share audio, whatever their gain, encoding or offset.

After Haitsma and Kalker: each instant gets 64 bits, the signs of the spectrum's change over time
and frequency. 24 equal bits propose a match, and the bits along the whole overlap confirm it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import soxr
from numpy.typing import NDArray

from earmark.audio.decode import Samples
from earmark.audio.frames import PowerFrames

Codes = NDArray[np.uint64]

_RATE, _FRAME, _HOP = 4000, 1024, 64
_LAG = 8
_EDGES = (np.geomspace(160, 630, 66) - 150).astype(int)
_SILENT = 0
_QUIET = 1e-14
_MIN_OVERLAP = 24
_NEIGHBOURS = 3
_KEY_SHIFTS, _KEY_MASK, _PLACE_BITS = (0, 12, 24, 40), (1 << 24) - 1, 40


class Fingerprinter:
    def __init__(self, sample_rate: int) -> None:
        self._resampler = soxr.ResampleStream(sample_rate, _RATE, 1, quality="MQ")
        self._frames = PowerFrames(_FRAME, _HOP)
        self._recent = np.zeros((0, len(_EDGES) - 1), np.float32)
        self._codes: list[Codes] = []

    def push(self, mono: Samples, last: bool = False) -> None:
        power = self._frames.push(self._resampler.resample_chunk(mono, last=last))
        bands = np.concatenate([self._recent, np.add.reduceat(power, _EDGES, axis=1)[:, :-1]])
        self._recent = bands[-_LAG:]
        slope = np.diff(np.log(bands + _QUIET), axis=1)
        bits = slope[_LAG:] > slope[:-_LAG]
        codes = np.packbits(bits, axis=1).view(np.uint64)[:, 0]
        audible = bands.min(1) > _QUIET
        self._codes.append(np.where(audible[_LAG:] & audible[:-_LAG], codes, np.uint64(_SILENT)))

    def finish(self) -> Codes:
        self.push(np.zeros(0, np.float32), last=True)
        return np.concatenate(self._codes)


def shared_audio(prints: Sequence[Codes]) -> Iterator[tuple[int, int]]:
    """Pairs of clips that overlap. The work is one sort of all codes: no pair is tried blindly."""
    matched: set[tuple[int, int]] = set()
    for first, second, shift in _proposals(prints).tolist():
        if (first, second) not in matched and _agree(prints[first], prints[second], shift):
            matched.add((first, second))
            yield first, second


def _proposals(prints: Sequence[Codes]) -> NDArray[np.int64]:
    """Rows of (clip, later clip, shift) at which the two are briefly alike."""
    codes = np.concatenate([np.zeros(0, np.uint64), *prints])
    starts = np.cumsum([0, *map(len, prints)])
    rows = []
    for pair in _equal_keys(codes):
        # Most equal keys are chance; two nearby codes weed those out before any Python loop.
        nearby = (codes.take(pair + step, mode="clip") for step in (-_LAG // 2, _LAG // 2))
        pair = pair[:, sum(np.bitwise_count(one ^ other) for one, other in nearby) < 36]
        clip = np.searchsorted(starts, pair, side="right") - 1
        time = pair - starts[clip]
        rows.append(np.stack([*clip, time[0] - time[1]], axis=1)[clip[0] != clip[1]])
    return np.unique(np.concatenate(rows), axis=0)


def _equal_keys(codes: Codes) -> Iterator[NDArray[np.int64]]:
    """Places `(2, pairs)` in `codes` that agree in one of the keys."""
    places = np.flatnonzero(codes != _SILENT).astype(np.uint64)
    for shift in _KEY_SHIFTS:
        # The key above its place in one integer: sorting that beats an argsort several times.
        keyed = np.sort((codes[places] >> shift & _KEY_MASK) << _PLACE_BITS | places)
        keys = (keyed >> _PLACE_BITS).astype(np.uint32)
        for gap in range(1, _NEIGHBOURS + 1):
            equal = np.flatnonzero(keys[gap:] == keys[:-gap])
            yield (keyed[np.stack([equal, equal + gap])] % (1 << _PLACE_BITS)).astype(np.int64)


def _agree(first: Codes, second: Codes, shift: int) -> bool:
    first, second = first[max(shift, 0) :], second[max(-shift, 0) :]
    length = min(len(first), len(second))
    # A chance proposal between two long recordings is settled by a sample of their overlap.
    first, second = (codes[: length : 1 + length // 4096] for codes in (first, second))
    audible = (first != _SILENT) & (second != _SILENT)
    compared = int(audible.sum())
    if compared < _MIN_OVERLAP:
        return False
    differing = np.bitwise_count(first[audible] ^ second[audible]).mean() / 64
    return bool(differing < 0.33 - 0.6 / compared**0.5)
