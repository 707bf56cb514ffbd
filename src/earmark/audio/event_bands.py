"""The frequency band of each event in a recording."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.convert import Mixer, pick_channel
from earmark.audio.decode import Samples, open_recording
from earmark.audio.spans import cut

Band = tuple[float, float]
_LONGEST_S = 10.0  # Only so much of an event is measured.
_FRAME_SAMPLES = (128, 4096)
_MAX_FRAMES = 256  # Of an event, and of its surroundings.
# A bin is part of the sound if its power is this many times that of the background,
_MIN_RATIO = 4.0
# and it is within 25 dB of the bin that gained most.
_RANGE = 10**-2.5
_TAIL = 0.02  # The share of the rise over the background that may lie outside either edge.


def event_bands(
    path: Path, times_s: Sequence[tuple[float, float]], top_hz: float, channel: int | None
) -> Iterator[Band | None]:
    """Yield the band in Hz in which each event rises over the audio around it.

    Args:
        path: The recording.
        times_s: Each event's start and end, sorted by start.
        top_hz: Nothing above this is looked at.
        channel: The one to use, counted from 1, or `None` for their mix.

    Yields:
        The lowest and highest frequency, or `None` where nothing rises.
    """
    with open_recording(path) as recording:
        rate = recording.sample_rate
        events = [(round(a * rate), round(min(b, a + _LONGEST_S) * rate)) for a, b in times_s]
        # One margin for all keeps the spans in order.
        margin = round(np.clip(8 * np.median(np.diff(events)), 0.05 * rate, 2 * rate))
        spans = [(max(start - margin, 0), stop + margin) for start, stop in events]
        cuts = cut(recording, spans)
        for (start, stop), (first, _), blocks in zip(events, spans, cuts, strict=True):
            audio = np.concatenate(list(pick_channel(blocks, recording, channel)))
            yield _band(Mixer().push(audio)[:, 0], start - first, stop - first, rate, top_hz)


def _band(audio: Samples, start: int, stop: int, rate: int, top_hz: float) -> Band | None:
    length = int(np.clip(1 << max(int(stop - start).bit_length() - 3, 0), *_FRAME_SAMPLES))
    padded = np.pad(audio, length // 2)
    frames = sliding_window_view(padded, length)  # Frame `i` is centred on sample `i`.

    def powers(centres: np.ndarray) -> np.ndarray:
        chosen = centres[:: max(length // 4, len(centres) // _MAX_FRAMES)]
        spectra = np.fft.rfft(frames[chosen] * np.hanning(length))
        return np.abs(spectra[:, : int(top_hz * length / rate) + 1]) ** 2

    everywhere = np.arange(len(frames))
    around = np.r_[everywhere[:start], everywhere[stop:]]
    if len(around) < length or start >= len(frames):
        return None
    # The median ignores other calls. For noise, it is ln 2 times the mean.
    background = np.median(powers(around), axis=0) / np.log(2) + 1e-20
    event = powers(everywhere[start : stop + 1]).mean(0)
    is_raised = event > _MIN_RATIO * background
    if not is_raised.any():
        return None
    excess = (event - background) * is_raised
    rise = np.cumsum(np.log(event / background + 1) * (excess > _RANGE * excess.max()))
    low, high = rise.searchsorted(np.array([_TAIL, 1 - _TAIL]) * rise[-1]) + np.array([-0.5, 0.5])
    return round(max(low, 0) * rate / length, 1), round(min(high * rate / length, top_hz), 1)
