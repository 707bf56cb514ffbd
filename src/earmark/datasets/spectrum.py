"""Where in frequency a clip's sound is, and which band a set of classes needs."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earmark.audio.decode import Samples
from earmark.audio.frames import PowerFrames

EDGES_HZ = 250 * 2 ** (np.arange(41) / 4)
"""Upper edges of quarter-octave bands; the lowest band reaches down to the first bin."""
Decibels = NDArray[np.float32]

_FRAME_SAMPLES = 1024
_FLOOR_DB = -200.0
# A band is kept if it is within this range of the loudest, and not ultrasonic.
_RANGE_DB = 50
_AUDIBLE_TOP_HZ = 16000
# A band that rises this far above the quietest band below it is always kept.
_PROMINENCE_DB = 15


class PeakSpectrum:
    """The highest power density that each band reaches at any moment of a clip.

    `is_short` is as for `PowerFrames`.
    """

    def __init__(self, sample_rate: int, is_short: bool = False) -> None:
        self._frames = PowerFrames(_FRAME_SAMPLES, _FRAME_SAMPLES, is_short)
        self._averages = _band_averages(sample_rate)
        self._peak = np.zeros(len(EDGES_HZ), np.float32)

    def push(self, mono: Samples) -> None:
        """Add `(samples,)` of mono audio."""
        bands = self._frames.push(mono) @ self._averages
        self._peak = np.maximum(self._peak, bands.max(0, initial=0))

    def finish(self) -> Decibels:
        """Return `(bands,)` levels in dB, one for each of `EDGES_HZ`."""
        if not self._peak.any():
            self.push(np.zeros(_FRAME_SAMPLES - 1, np.float32))
        return 10 * np.log10(np.maximum(self._peak, 10 ** (_FLOOR_DB / 10)))


@functools.cache
def _band_averages(sample_rate: int) -> Samples:
    """Return `(bins, bands)`, which averages the power spectrum of 1024 samples in each band."""
    bins = np.fft.rfftfreq(_FRAME_SAMPLES, 1 / sample_rate)
    member = np.searchsorted(EDGES_HZ, bins)[:, None] == np.arange(len(EDGES_HZ))
    member[0] = False
    averages: Samples = (member / np.maximum(member.sum(0), 1)).astype(np.float32)
    return averages


@dataclass(frozen=True)
class ClassBand:
    """The frequencies that a class needs."""

    top_hz: float
    """Above this, the class has nothing worth keeping."""
    core_hz: float
    """Audio that stops below this misses the class's main sound."""


def class_band(spectra: Decibels) -> ClassBand:
    """Find the band of one class.

    Args:
        spectra: `(clips, bands)` peak levels in dB of the class's clips.

    Returns:
        The band, or zeros if the clips are silent.
    """
    typical = np.median(spectra, axis=0)
    real = typical > _FLOOR_DB + 50
    if not real.any():
        return ClassBand(0.0, 0.0)
    levels, edges = typical[real], EDGES_HZ[real]
    # Most sounds fade with frequency. One that rises again lives up there, however faint it is
    # beside wind and rumble.
    rise = levels - np.minimum.accumulate(levels)
    in_range = levels > levels.max() - _RANGE_DB
    prominent = rise >= _PROMINENCE_DB
    kept = prominent | (in_range & (edges <= _AUDIBLE_TOP_HZ)) | (levels == levels.max())
    if prominent.any():
        core = np.flatnonzero(prominent)[levels[prominent].argmax()]
    else:
        core = levels.argmax()
    return ClassBand(round(edges[kept].max()), round(edges[core] / 2**0.125))
