"""Audio as a picture, and as a file that a browser plays."""

import io

import numpy as np
import soundfile
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from earmark.audio.decode import Samples

ROWS, RANGE_DB = 160, 70
_SHADES = (
    (12, 14, 40),
    (52, 32, 108),
    (142, 48, 124),
    (228, 94, 84),
    (252, 182, 96),
    (253, 250, 200),
)
_AUDIBLE_HZ, _PLAYED_RATE, _SLOW_DOWN = 24000, 32000, 10


def frame_length(sample_rate: int) -> int:
    return int(np.clip(2 ** round(np.log2(sample_rate * 0.032)), 128, 1024))


def row_edges_hz(top_hz: float) -> np.ndarray:
    """Rows get wider towards the top, much as mel bands do."""
    return top_hz * np.linspace(0, 1, ROWS + 1) ** 2


def levels_db(frames: Samples, sample_rate: int, top_hz: float) -> Samples:
    """`(..., samples)` to `(..., ROWS)`, from low to high."""
    length = frames.shape[-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(length).astype(np.float32))) ** 2
    bins = np.rint(row_edges_hz(min(top_hz, sample_rate / 2)) * length / sample_rate).astype(int)
    rows = np.maximum.reduceat(power[..., : bins[-1] + 1], bins[:-1], axis=-1)
    return 10 * np.log10(rows + 1e-20)


def spectrogram_db(mono: Samples, sample_rate: int, top_hz: float, columns: int) -> Samples:
    """`(columns, ROWS)`. A column shows the loudest of its frames."""
    length = frame_length(sample_rate)
    each = len(mono) // (columns * length) + 1
    starts = ((np.arange(columns * each) + 0.5) * len(mono) / (columns * each)).astype(int)
    frames = sliding_window_view(np.pad(mono, length // 2), length)[starts]
    return levels_db(frames, sample_rate, top_hz).reshape(columns, each, ROWS).max(1)


def png(columns_db: Samples) -> bytes:
    shade = ((columns_db - max(columns_db.max(), -100)) / RANGE_DB + 1).clip(0, 1)
    image = Image.fromarray((63 * shade.T[::-1]).astype(np.uint8))
    places = np.linspace(0, 63, len(_SHADES))
    palette = [np.interp(np.arange(64), places, channel) for channel in np.transpose(_SHADES)]
    image.putpalette(np.transpose(palette).astype(np.uint8).tobytes())
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def is_ultrasound(needed_hz: float) -> bool:
    return needed_hz > 0.7 * _AUDIBLE_HZ


def playable(mono: Samples, sample_rate: int, slowed: bool, form: str = "WAV") -> bytes:
    """At a level that can be heard. Ultrasound is `slowed` ten times."""
    audio = soxr.resample(mono, sample_rate / (_SLOW_DOWN if slowed else 1), _PLAYED_RATE, "MQ")
    file = io.BytesIO()
    size = {"compression_level": 0.8} if form == "MP3" else {}
    soundfile.write(
        file, 0.7 * audio / np.abs(audio).max(initial=1e-4), _PLAYED_RATE, format=form, **size
    )
    return file.getvalue()
