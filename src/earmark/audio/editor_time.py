"""The times and frequencies that an audio editor shows, where they are not the real ones.

earmark works in real time. Raven and Audacity show a file as it is stored: slowed down if it is
time-expanded, and without its silences if it is an AudioMoth's triggered recording.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmark.audio.audiomoth import MARKER_SAMPLES, Silences


@dataclass(frozen=True)
class EditorTime:
    """Converts seconds between a file as an editor shows it and real time."""

    time_expansion: int = 1
    """An editor shows times multiplied, and frequencies divided, by this."""
    shown_s: Sequence[float] = (0.0,)
    real_s: Sequence[float] = (0.0,)
    """Corresponding times at both edges of each silence that the file leaves out."""

    @classmethod
    def with_silences(cls, silences: Silences, sample_rate: int) -> EditorTime:
        """Make the conversion for an AudioMoth's triggered recording."""
        shown, real = [0], [0]
        for position, length in silences:
            start = real[-1] + position - shown[-1]
            shown += [position, position + MARKER_SAMPLES]
            real += [start, start + length]
        return cls(1, *([samples / sample_rate for samples in own] for own in (shown, real)))

    def to_real(self, shown_s: float) -> float:
        """Return the real time, in seconds, of a time that an editor shows."""
        return _convert(shown_s, self.shown_s, self.real_s) / self.time_expansion

    def to_shown(self, real_s: float) -> float:
        """Return the time, in seconds, at which an editor shows a real time."""
        return _convert(real_s * self.time_expansion, self.real_s, self.shown_s)


def _convert(seconds: float, source: Sequence[float], target: Sequence[float]) -> float:
    return float(np.interp(seconds, source, target)) + max(seconds - source[-1], 0)
