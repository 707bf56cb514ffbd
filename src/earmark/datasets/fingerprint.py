"""Finding clips that share audio, whatever their gain, encoding or offset.

After Haitsma and Kalker: each instant gets 64 bits, the signs of the spectrum's change over time
and frequency. 24 equal bits propose a match, and the bits along the whole overlap confirm it.

A clip under about 0.8 s has too few instants for that. Its codes are the signs of its complex
spectrum instead, which match those of a copy of the whole clip.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import soxr
from numpy.typing import NDArray

from earmark.audio.decode import Samples
from earmark.audio.frames import PowerFrames

Codes = NDArray[np.uint64]

_RATE_HZ, _FRAME_SAMPLES, _HOP_SAMPLES = 4000, 1024, 64
# Each bit compares two frames that are this far apart.
_LAG_FRAMES = 8
# The edges of 65 bands from 40 to 1900 Hz, as FFT bins.
_BAND_EDGES = (np.geomspace(160, 630, 66) - 150).astype(int)
SILENT = 0
"""The code of an instant with no sound, which matches nothing."""
_SILENT_POWER = 1e-14
_MIN_OVERLAP_CODES = 24
# Among codes with an equal key, each is compared with this many that follow it.
_NEIGHBOURS = 3
KEY_SHIFTS, _KEY_MASK, _PLACE_BITS = (0, 12, 24, 40), (1 << 24) - 1, 40
# A clip of under 50 ms has too few independent bits to tell a copy from chance.
_MIN_SAMPLES, _SHORT_FFT, _SHORT_BINS = _RATE_HZ // 20, 4096, np.arange(64, 1856, 2)


class Fingerprinter:
    """Computes the fingerprint of one clip from blocks at `sample_rate`, in Hz."""

    def __init__(self, sample_rate: int) -> None:
        self._resampler = soxr.ResampleStream(sample_rate, _RATE_HZ, 1, quality="MQ")
        self._frames = PowerFrames(_FRAME_SAMPLES, _HOP_SAMPLES)
        self._recent = np.zeros((0, len(_BAND_EDGES) - 1), np.float32)
        self._codes: list[Codes] = []
        self._start = np.zeros(0, np.float32)

    def push(self, mono: Samples, last: bool = False) -> None:
        """Add `(samples,)` of mono audio. `last` flushes the resampler."""
        resampled = self._resampler.resample_chunk(mono, last=last)
        self._start = np.concatenate([self._start, resampled[: _SHORT_FFT - len(self._start)]])
        power = self._frames.push(resampled)
        bands = np.concatenate([self._recent, np.add.reduceat(power, _BAND_EDGES, axis=1)[:, :-1]])
        self._recent = bands[-_LAG_FRAMES:]
        slope = np.diff(np.log(bands + _SILENT_POWER), axis=1)
        bits = slope[_LAG_FRAMES:] > slope[:-_LAG_FRAMES]
        codes = np.packbits(bits, axis=1).view(np.uint64)[:, 0]
        audible = bands.min(1) > _SILENT_POWER
        self._codes.append(
            np.where(audible[_LAG_FRAMES:] & audible[:-_LAG_FRAMES], codes, np.uint64(SILENT))
        )

    def finish(self) -> Codes:
        """Return the clip's 64-bit codes, one for every 16 ms."""
        self.push(np.zeros(0, np.float32), last=True)
        codes = np.concatenate(self._codes)
        is_short = np.count_nonzero(codes) < _MIN_OVERLAP_CODES and len(self._start) >= _MIN_SAMPLES
        return _phase_codes(self._start) if is_short and np.ptp(self._start) else codes


def _phase_codes(samples: Samples) -> Codes:
    spectrum = np.fft.rfft(samples * np.hanning(len(samples)), _SHORT_FFT)[_SHORT_BINS]
    bits = np.concatenate([spectrum.real > 0, spectrum.imag > 0])
    # Pairing bits doubles the error rate, so that two sounds with the same sharp edges stay apart.
    bits ^= np.roll(bits, len(bits) // 3)
    # Neighbouring bins are alike, so each code takes its bits from all over the band.
    return np.packbits(bits.reshape(64, -1).T.copy(), axis=1).view(np.uint64)[:, 0]


def key_of(codes: Codes, shift: int) -> Codes:
    """Return the 24 bits of each code, from bit `shift` on, by which matches are looked up."""
    return codes >> np.uint64(shift) & np.uint64(_KEY_MASK)


def shared_audio(fingerprints: Sequence[Codes]) -> Iterator[tuple[int, int, int]]:
    """Find the clips that overlap, with one sort of all codes and no search over all pairs.

    Args:
        fingerprints: The codes of each clip.

    Yields:
        The indices of two clips, and how many codes after the first the second begins.
    """
    matched: set[tuple[int, int]] = set()
    for first, second, shift in _candidate_matches(fingerprints).tolist():
        if (first, second) not in matched and _is_match(
            fingerprints[first], fingerprints[second], shift
        ):
            matched.add((first, second))
            yield first, second, shift


def _candidate_matches(fingerprints: Sequence[Codes]) -> NDArray[np.int64]:
    """Rows of (clip, later clip, shift) at which the two are briefly alike."""
    codes = np.concatenate([np.zeros(0, np.uint64), *fingerprints])
    starts = np.cumsum([0, *map(len, fingerprints)])
    rows = []
    for pair in _equal_keys(codes):
        # Most equal keys are chance; two nearby codes weed those out before any Python loop.
        nearby = (
            codes.take(pair + step, mode="clip") for step in (-_LAG_FRAMES // 2, _LAG_FRAMES // 2)
        )
        pair = pair[:, sum(np.bitwise_count(one ^ other) for one, other in nearby) < 36]
        clip = np.searchsorted(starts, pair, side="right") - 1
        time = pair - starts[clip]
        rows.append(np.stack([*clip, time[0] - time[1]], axis=1)[clip[0] != clip[1]])
    return np.unique(np.concatenate(rows), axis=0)


def _equal_keys(codes: Codes) -> Iterator[NDArray[np.int64]]:
    """Places `(2, pairs)` in `codes` that agree in one of the keys."""
    places = np.flatnonzero(codes != SILENT).astype(np.uint64)
    for shift in KEY_SHIFTS:
        # The key above its place in one integer: sorting that beats an argsort several times.
        keyed = np.sort(key_of(codes[places], shift) << _PLACE_BITS | places)
        keys = (keyed >> _PLACE_BITS).astype(np.uint32)
        for gap in range(1, _NEIGHBOURS + 1):
            equal = np.flatnonzero(keys[gap:] == keys[:-gap])
            yield (keyed[np.stack([equal, equal + gap])] % (1 << _PLACE_BITS)).astype(np.int64)


def _is_match(first: Codes, second: Codes, shift: int) -> bool:
    first, second = first[max(shift, 0) :], second[max(-shift, 0) :]
    length = min(len(first), len(second))
    # A chance proposal between two long recordings is settled by a sample of their overlap.
    first, second = (codes[: length : 1 + length // 4096] for codes in (first, second))
    audible = (first != SILENT) & (second != SILENT)
    compared = int(audible.sum())
    if compared < _MIN_OVERLAP_CODES:
        return False
    bit_error_rate = np.bitwise_count(first[audible] ^ second[audible]).mean() / 64
    # The limit on the bit error rate is stricter for a short overlap, where chance does better.
    return bool(bit_error_rate < 0.33 - 0.6 / compared**0.5)
