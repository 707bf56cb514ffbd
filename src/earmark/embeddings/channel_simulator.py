"""Simulated recording conditions: other microphones, rooms, bandwidths and background noise.

Frequencies and times are those at the encoders' rate of 16 kHz.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.signal import lfilter

from earmark.audio.decode import Samples
from earmark.models.builtin_constants import RATE

Spectrum = NDArray[np.complex64]


def log_uniform(rng: np.random.Generator, low: Any, high: Any, size: Any = None) -> Any:
    """Draw a number from `low` to `high` whose logarithm is uniform, or an array of `size`."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def db_to_amplitude(db: float | NDArray[np.floating]) -> Samples:
    """Convert decibels to factors of amplitude."""
    return np.exp(np.asarray(db, np.float32) * np.float32(np.log(10) / 20))


def quantised(audio: Samples, levels: float) -> Samples:
    """Round `audio` to so many `levels` between zero and its peak."""
    step = np.float32(max(np.abs(audio).max() / levels, 1e-20))
    return np.round(audio / step) * step


class ChannelSimulator:
    """Draws random filters and noises.

    Args:
        size: The length of the FFT that applies the filters, and of the noises. A room rings for
            one second.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        hz = np.maximum(fft.rfftfreq(size, 1 / RATE), 30)
        self._octaves = np.log2(hz / 1000).astype(np.float32)

    def filtered(self, audio: Samples, response: Samples | Spectrum) -> Samples:
        """Apply a frequency response to `audio` `(samples,)`, and keep its length."""
        return fft.irfft(fft.rfft(audio, self.size) * response, self.size)[: len(audio)]

    def equaliser(self, rng: np.random.Generator) -> Samples:
        """Return the response of a microphone: a tilt, and a few peaks and dips."""
        knots = np.linspace(-5, 3, rng.integers(4, 20))
        db = rng.normal(0, rng.uniform(1, 6), len(knots)) + rng.normal(-0.5, 2.5) * knots
        return db_to_amplitude(np.interp(self._octaves, knots, db))

    def band_pass(self, low_hz: float, high_hz: float) -> Samples:
        """Return a response that falls steeply above the band, and less so below it."""
        low, high = np.log2(np.array([low_hz, high_hz], np.float32) / 1000)
        outside = np.maximum(low - self._octaves, 5 * (self._octaves - high)).clip(0, 2)
        return db_to_amplitude(-50 * outside)

    def room(self, rng: np.random.Generator) -> Spectrum:
        """Return the response of a direct sound, echoes, and a tail whose treble fades first."""
        times, reverberation_s = np.arange(RATE) / RATE, log_uniform(rng, 0.12, 2)
        bass, treble = rng.standard_normal((2, RATE)) * np.exp(-6.9 * times / reverberation_s)
        tail = lfilter([0.4], [1, -0.85], bass) + treble * np.exp(-5 * times / reverberation_s)
        tail[rng.integers(30, 2000, 6)] += rng.normal(0, 6, 6)
        tail *= db_to_amplitude(rng.uniform(-15, 8)) / np.linalg.norm(tail)
        tail[0] += 1
        return fft.rfft(tail.astype(np.float32), self.size)

    def noise(self, rng: np.random.Generator) -> Samples:
        """Return steady noise of unit power, from hiss to rumble, at times with hum."""
        shape = self.equaliser(rng) * db_to_amplitude(rng.uniform(-8, 0) * self._octaves.clip(-3))
        spectrum = fft.rfft(rng.standard_normal(self.size, np.float32)) * shape
        if rng.random() < 0.25:
            hum = np.arange(1, 12) * round(log_uniform(rng, 50, 200) * self.size / RATE)
            spectrum[hum] *= 1 + 60 * rng.random(len(hum)) ** 3
        noise = fft.irfft(spectrum, self.size)
        return noise / noise.std()
