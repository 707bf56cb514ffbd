"""Audio as a picture, and as a file that a browser plays."""

import io

import numpy as np
import soundfile
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from earmark.audio.decode import Samples

ROWS, RANGE_DB = 160, 70  # A spectrogram's height in pixels, and its dynamic range.
_COLOUR_MAP = (
    (12, 14, 40),
    (52, 32, 108),
    (142, 48, 124),
    (228, 94, 84),
    (252, 182, 96),
    (253, 250, 200),
)
_AUDIBLE_HZ = 24000  # The highest frequency that ordinary audio equipment carries.
_PLAYED_RATE = 32000  # In Hz.
SLOW_DOWN = 10  # The time expansion that makes ultrasound audible.


def frame_length(sample_rate: int) -> int:
    """Return a power of two of samples, from 128 to 1024, near to 32 ms at `sample_rate`."""
    return int(np.clip(2 ** round(np.log2(sample_rate * 0.032)), 128, 1024))


def row_edges_hz(top_hz: float) -> np.ndarray:
    """Return the `ROWS + 1` edges from 0 to `top_hz`. Like mel bands, higher rows are wider."""
    return top_hz * np.linspace(0, 1, ROWS + 1) ** 2


def levels_db(frames: Samples, sample_rate: int, top_hz: float) -> Samples:
    """Turn audio `frames` `(..., samples)` into spectra `(..., ROWS)`, from 0 Hz to `top_hz`."""
    length = frames.shape[-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(length).astype(np.float32))) ** 2
    bins = np.rint(row_edges_hz(min(top_hz, sample_rate / 2)) * length / sample_rate).astype(int)
    rows = np.maximum.reduceat(power[..., : bins[-1] + 1], bins[:-1], axis=-1)
    return 10 * np.log10(rows + 1e-20)


def spectrogram_db(mono: Samples, sample_rate: int, top_hz: float, columns: int) -> Samples:
    """Return `(columns, ROWS)` for `mono` up to `top_hz`. A column is the maximum of its frames."""
    length = frame_length(sample_rate)
    frames_per_column = len(mono) // (columns * length) + 1
    starts = (
        (np.arange(columns * frames_per_column) + 0.5) * len(mono) / (columns * frames_per_column)
    ).astype(int)
    frames = sliding_window_view(np.pad(mono, length // 2), length)[starts]
    return levels_db(frames, sample_rate, top_hz).reshape(columns, frames_per_column, ROWS).max(1)


def png(columns_db: Samples) -> bytes:
    """Draw the spectrogram `columns_db` `(columns, rows)` as a PNG, one pixel for each value."""
    shade = ((columns_db - columns_db.max(initial=-100)) / RANGE_DB + 1).clip(0, 1)
    image = Image.fromarray((63 * shade.T[::-1]).astype(np.uint8))
    places = np.linspace(0, 63, len(_COLOUR_MAP))
    palette = [np.interp(np.arange(64), places, channel) for channel in np.transpose(_COLOUR_MAP)]
    image.putpalette(np.transpose(palette).astype(np.uint8).tobytes())
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def is_ultrasound(needed_hz: float) -> bool:
    """Return whether sounds that reach `needed_hz` must be slowed down to be heard."""
    return needed_hz > 0.7 * _AUDIBLE_HZ


def playable(mono: Samples, sample_rate: int, slowed: bool, form: str = "WAV") -> bytes:
    """Encode `mono`, peak-normalised, in the `form` WAV or MP3. `slowed` is ten times slower."""
    audio = soxr.resample(mono, sample_rate / (SLOW_DOWN if slowed else 1), _PLAYED_RATE, "MQ")
    file = io.BytesIO()
    size = {"compression_level": 0.8} if form == "MP3" else {}
    soundfile.write(
        file, 0.7 * audio / np.abs(audio).max(initial=1e-4), _PLAYED_RATE, format=form, **size
    )
    return file.getvalue()
