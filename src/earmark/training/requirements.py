"""The sample rate, window and level limits that a set of clips asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmark.datasets.clip_stats import ClipStats
from earmark.datasets.clips import PRESENT, Dataset, Targets
from earmark.datasets.spectrum import class_band
from earmark.models.spec import AudioStats

_RATES = (2000, 4000, 8000, 16000, 22050, 32000, 48000, 96000, 192000, 256000, 384000, 500000)
_LOWEST_UNASKED_RATE = 8000
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 0.25, 10.0
_STEADY_DB = 3
_SILENCE_MARGIN = 10 ** (-30 / 20)
# Sound from a recorder with less gain than the training clips must not count as silence.
_LOUDEST_SILENCE, _SMALLEST_SWING = 10 ** (-58 / 20), 1e-9


@dataclass(frozen=True)
class DataRequirements:
    sounds: AudioStats
    needed_hz: float
    silence_peak: float


def requirements_of(
    dataset: Dataset, stats: Sequence[ClipStats], targets: Targets
) -> DataRequirements:
    """`stats` and `targets` are those of the clips to be fitted, never of test clips."""
    present = targets == PRESENT
    spectra = np.stack([clip_stats.spectrum for clip_stats in stats])
    bands = [class_band(spectra[members]) for members in present.T if members.any()]
    needed_hz = max((band.core_hz for band in bands), default=0.0)
    top_hz = max([_LOWEST_UNASKED_RATE / 2, *(band.top_hz for band in bands)])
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
    return DataRequirements(sounds, min(needed_hz, rate / 2), _silence_peak(peaks))


def _level_separates(peaks: Sequence[np.ndarray]) -> bool:
    """Whether two classes each keep to one level, and these are clearly apart."""
    levels_db = [20 * np.log10(own + _SMALLEST_SWING) for own in peaks if len(own) > 2]
    ranges = [
        (own.mean() - 1.5 * own.std(), own.mean() + 1.5 * own.std())
        for own in levels_db
        if own.std() < _STEADY_DB
    ]
    return bool(ranges and max(low for low, _ in ranges) > min(high for _, high in ranges) + 1)


def _window_s(durations_s: Sequence[float]) -> float:
    most = np.quantile(durations_s, 0.75, method="higher")
    return round(float(np.clip(most, _SHORTEST_WINDOW_S, _LONGEST_WINDOW_S)), 2)


def _silence_peak(peaks: Sequence[np.ndarray]) -> float:
    """Far under the quiet end of the quietest class; 0 if digital silence is itself a class."""
    if any(np.median(own) == 0 for own in peaks):
        return 0.0
    quietest = min((np.quantile(own[own > 0], 0.05) for own in peaks), default=0.0)
    return float(np.clip(quietest * _SILENCE_MARGIN, _SMALLEST_SWING, _LOUDEST_SILENCE))
