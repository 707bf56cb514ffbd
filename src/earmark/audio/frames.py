"""Short-time analysis of a stream, independent of how it is cut into blocks."""

from importlib import import_module

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.decode import Samples


class Framer:
    """Regroups a stream into whole frames of `length` samples, `hop` samples apart."""

    def __init__(self, length: int, hop: int) -> None:
        self.length, self.hop = length, hop
        self._rest: Samples | None = None

    def push(self, block: Samples) -> Samples:
        """Add `block`, and return the samples that span all the frames that it completes."""
        samples = block if self._rest is None else np.concatenate([self._rest, block])
        frames = max(0, (len(samples) - self.length) // self.hop + 1)
        self._rest = samples[frames * self.hop :]
        return samples[: (frames - 1) * self.hop + self.length if frames else 0]


class PowerFrames:
    """The power spectrogram of a stream, in Hann windows of `length` samples, `hop` apart.

    With `is_short`, it uses NumPy's slower transform, which saves the time to import SciPy's.
    """

    def __init__(self, length: int, hop: int, is_short: bool = False) -> None:
        self._framer = Framer(length, hop)
        self._rfft = import_module("numpy.fft" if is_short else "scipy.fft").rfft
        self._taper = np.hanning(length).astype(np.float32)

    def push(self, mono: Samples) -> Samples:
        """Add the samples `mono`, and return `(frames, bins)` for the frames that they complete."""
        run, length = self._framer.push(mono), self._framer.length
        if not len(run):
            return np.zeros((0, length // 2 + 1), np.float32)
        spectra = self._rfft(sliding_window_view(run, length)[:: self._framer.hop] * self._taper)
        power: Samples = np.abs(spectra) ** 2
        return power
