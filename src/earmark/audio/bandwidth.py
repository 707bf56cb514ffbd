"""Recognising audio that was upsampled, and so holds less than its sample rate promises."""

import numpy as np

from earmark.audio.decode import Samples

_USUAL_RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000, 192000)
_FRAME, _MAX_FRAMES = 512, 32  # The FFT's length in samples, and how many spectra are averaged.
# Shares of the original Nyquist frequency. A telephone line passes up to 0.85 of it.
_PASSBAND, _STOPBAND_FROM = (0.65, 0.8), 1.1
# No natural sound falls this far, this steeply, and stays down.
_CUTOFF_DB = 35


def upsampled_from_hz(samples: Samples, sample_rate: int, below_hz: float) -> float | None:
    """Find the cutoff that a lower sample rate has left in audio.

    Args:
        samples: A stretch of the audio, `(samples, channels)`.
        sample_rate: Its rate, in Hz.
        below_hz: Only cutoffs below this frequency are looked for.

    Returns:
        The Nyquist frequency of the original rate, or `None` if there is no such cutoff.
    """
    limit_hz = min(below_hz, 0.8 * sample_rate / 2)
    cutoffs_hz = [rate / 2 for rate in _USUAL_RATES if rate / 2 < limit_hz]
    length = _FRAME * max(1, sample_rate // 48000)
    if not cutoffs_hz or not (number := len(samples) // length):
        return None
    frames = samples[: number * length, 0].reshape(number, length)[:: number // _MAX_FRAMES + 1]
    # Blackman's window, as the side lobes of others would fill the stopband.
    power = (np.abs(np.fft.rfft(frames * np.blackman(length))) ** 2).mean(0)
    hz = np.fft.rfftfreq(length, 1 / sample_rate)
    for cutoff_hz in cutoffs_hz:
        passed = power[(hz >= _PASSBAND[0] * cutoff_hz) & (hz <= _PASSBAND[1] * cutoff_hz)]
        # The lowest level of the passband, so that a pure tone is not taken for a full band.
        if passed.min() > 10 ** (_CUTOFF_DB / 10) * power[hz >= _STOPBAND_FROM * cutoff_hz].max():
            return cutoff_hz
    return None
