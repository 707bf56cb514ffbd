"""The sample rate at which the built-in encoder listens, which sets the band that it hears."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.audio.convert import Mixer
from earmark.audio.decode import Recording, Samples, open_recording
from earmark.datasets.clips import Clip
from earmark.datasets.reading import visit_readable_clips
from earmark.datasets.spectrum import EDGES_HZ, Decibels, PeakSpectrum, class_band
from earmark.errors import EarmarkError
from earmark.models.builtin_constants import RATE

MEASURED_EXAMPLES = 5
"""Only the first few examples of each class are measured."""
_PROBED_FILES, _MEASURED_S = 9, 30.0
_AUDIBLE_RATE, _ULTRASOUND_HZ = 48000, 20000
# A sound is low if it is so much weaker over the first frequency than under the second.
_LOW_DB, _LOW_EDGES_HZ = 30, (750, 375)


class Band(NamedTuple):
    """The `rate` for the encoder, and the frequency that audio must reach to hold the sounds."""

    rate: int
    needed_hz: float


def choose_band(clips: Sequence[Clip], files: Sequence[Path]) -> Band:
    """Choose the band in which to search the recordings `files` for the examples `clips`.

    It is the highest that both have, up to 48 kHz unless an example is ultrasound. Most calls are
    told apart better when slowed down. Only sounds that would then be missed get the lowest band.

    Raises:
        EarmarkError: An example cannot be read, or lies above all that the recordings hold.
    """
    by_label: dict[str, list[Clip]] = defaultdict(list)
    for clip in clips:
        for label in clip.labels:
            if len(by_label[label]) < MEASURED_EXAMPLES:
                end_s = min(clip.end_s or np.inf, clip.start_s + _MEASURED_S)
                by_label[label].append(replace(clip, end_s=end_s))
    measured = [visit_readable_clips(own, _measure, "Examples") for own in by_label.values()]
    spectra = [np.stack([spectrum for spectrum, _ in own]) for own in measured]
    needed_hz = max(class_band(own).core_hz for own in spectra)
    rate = statistics.median_low(rate for own in measured for _, rate in own)
    rate = min(rate, recorded := _usual_rate(files) or rate)
    if needed_hz > max(recorded / 2, _ULTRASOUND_HZ):
        raise EarmarkError(
            f"The examples are at {needed_hz:.0f} Hz, and the recordings hold nothing above "
            f"{recorded / 2:g} Hz. Give --rate {recorded} to search anyway."
        )
    if needed_hz < _ULTRASOUND_HZ:
        rate = RATE if all(map(_is_low, spectra)) else min(rate, _AUDIBLE_RATE)
    return Band(rate, min(needed_hz, rate / 2))


def _measure(_: int, recording: Recording, blocks: Iterator[Samples]) -> tuple[Decibels, int]:
    spectrum, mixer = PeakSpectrum(recording.sample_rate, is_short=True), Mixer()
    for block in blocks:
        spectrum.push(mixer.push(block)[:, 0])
    return spectrum.finish(), recording.sample_rate


def _is_low(spectra: Decibels) -> bool:
    typical, (over_hz, under_hz) = np.median(spectra, axis=0), _LOW_EDGES_HZ
    return bool(typical[over_hz < EDGES_HZ].max() < typical[under_hz > EDGES_HZ].max() - _LOW_DB)


def _usual_rate(files: Sequence[Path]) -> int | None:
    rates = []
    for file in files[:: len(files) // _PROBED_FILES + 1]:
        # Indexing reports a file that cannot be read.
        with suppress(EarmarkError), open_recording(file) as recording:
            rates.append(recording.sample_rate)
    return statistics.median_low(rates) if rates else None
