"""Choosing the sample rate, window and silence threshold that suit a set of clips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from earmark.datasets.clip_stats import ClipStats
from earmark.datasets.clips import PRESENT, Dataset, Targets
from earmark.datasets.spectrum import class_band
from earmark.models.spec import AudioStats

_RATES = (2000, 4000, 8000, 16000, 22050, 32000, 48000, 96000, 192000, 256000, 384000, 500000)
_MIN_DEFAULT_RATE = 8000  # In Hz. A lower rate is chosen only for a given frequency band.
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 0.25, 10.0
_STEADY_DB = 3  # A class has a steady level if its peaks' standard deviation is under this.
_SIGNIFICANCE = 0.05  # How often any class of a set may seem steady by chance.
_SILENCE_MARGIN = 10 ** (-30 / 20)  # The silence threshold, relative to the quietest clips' peaks.
# The threshold's limits, as amplitudes. Sound from a recorder with less gain must stay above it.
_LOUDEST_SILENCE, _MIN_AMPLITUDE = 10 ** (-58 / 20), 1e-9


@dataclass(frozen=True)
class DataRequirements:
    """What a model needs in order to suit a set of clips."""

    audio_stats: AudioStats
    needed_hz: float
    """The frequency that audio must reach to hold the core of every class."""
    silence_peak: float
    """Audio with a lower peak amplitude counts as silence."""
    typical_top_hz: float
    """The median over classes of the highest frequency that holds any of their sound."""


def requirements_of(
    dataset: Dataset, stats: Sequence[ClipStats], targets: Targets
) -> DataRequirements:
    """Derive the requirements from the `stats` and `targets` of training clips, never test clips.

    A window or frequency band that `dataset` states takes precedence.
    """
    present = targets == PRESENT
    spectra = np.stack([clip_stats.spectrum for clip_stats in stats])
    bands = [class_band(spectra[members]) for members in present.T if members.any()]
    needed_hz = max((band.core_hz for band in bands), default=0.0)
    top_hz = max([_MIN_DEFAULT_RATE / 2, *(band.top_hz for band in bands)])
    if dataset.band_hz is not None:
        low_hz, high_hz = dataset.band_hz
        # A resampler rolls off just below half the rate.
        top_hz, needed_hz = high_hz / 0.95, min(max(needed_hz, low_hz), high_hz)
    recorded = max(clip_stats.sample_rate for clip_stats in stats)
    # The top band is a quarter octave wide, so a rate that covers most of it is enough.
    slack = 1.0 if dataset.band_hz else 0.95
    rate = min([recorded, *(rate for rate in _RATES if rate / 2 >= slack * top_hz)])
    window_s = dataset.window_s or _window_s([clip_stats.duration_s for clip_stats in stats])
    channels = min(2, int(np.median([clip_stats.channels for clip_stats in stats])))
    all_peaks = np.array([clip_stats.peak for clip_stats in stats])
    peaks = [all_peaks[members] for members in present.T if members.any()]
    given = dataset.window_s is not None
    sounds = AudioStats(rate, window_s, channels, dataset.band_hz, given, _level_separates(peaks))
    typical_top_hz = float(np.median([band.top_hz for band in bands] or [top_hz]))
    return DataRequirements(sounds, min(needed_hz, rate / 2), _silence_peak(peaks), typical_top_hz)


def _level_separates(peaks: Sequence[np.ndarray]) -> bool:
    """Return whether two classes have steady peak levels that are clearly apart."""
    levels_db = [20 * np.log10(own + _MIN_AMPLITUDE) for own in peaks if len(own) > 2]
    ranges = [
        (own.mean() - 1.5 * own.std(), own.mean() + 1.5 * own.std())
        for own in levels_db
        if _deviation_bound(own, _SIGNIFICANCE / len(levels_db)) < _STEADY_DB
    ]
    return bool(ranges and max(low for low, _ in ranges) > min(high for _, high in ranges) + 1)


def _deviation_bound(sample: np.ndarray, alpha: float) -> float:
    """Return the chi-squared upper confidence bound of a standard deviation."""
    return float(np.sqrt(len(sample) * sample.var() / chdtri(len(sample) - 1, 1 - alpha)))


def _window_s(durations_s: Sequence[float]) -> float:
    most = np.quantile(durations_s, 0.75, method="higher")
    return round(float(np.clip(most, _SHORTEST_WINDOW_S, _LONGEST_WINDOW_S)), 2)


def _silence_peak(peaks: Sequence[np.ndarray]) -> float:
    """Return a level far under the quietest class, or 0 if digital silence is itself a class."""
    if any(np.median(own) == 0 for own in peaks):
        return 0.0
    quietest = min((np.quantile(own[own > 0], 0.05) for own in peaks), default=0.0)
    return float(np.clip(quietest * _SILENCE_MARGIN, _MIN_AMPLITUDE, _LOUDEST_SILENCE))
