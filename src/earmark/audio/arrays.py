"""Samples that are already in memory, read as a file would be."""

import numpy as np
from numpy.typing import ArrayLike

from earmark.audio.decode import BLOCK_SAMPLES, Recording, Samples
from earmark.errors import UsageError

_ONE_CLIP = (
    "This looks like several clips, and a call takes one. Pass them one by one, or files to "
    "predict_files. For a clip with more than two channels, pass (samples, channels)."
)


def array_recording(
    samples: ArrayLike, sample_rate: float, channels: int = 0, picks_channel: bool = False
) -> Recording:
    """Wrap an array as a `Recording`.

    Args:
        samples: `(n,)`, `(n, channels)` or `(channels, n)`, as floats or PCM integers.
        sample_rate: In Hz.
        channels: Their number, if known. Otherwise the shorter axis holds the channels.
        picks_channel: Whether the caller selects one channel. Without this or `channels`, more than
            two long rows are refused, since they are probably a batch of clips.

    Raises:
        UsageError: The shape or type is not that of one clip.
    """
    is_list = isinstance(samples, list | tuple)
    try:
        array = np.asarray(samples)
    except ValueError:
        raise UsageError(_ONE_CLIP) from None
    has_long_rows = array.ndim == 2 and array.shape[0] < array.shape[1]
    is_batch = has_long_rows and (is_list or len(array) > 2) and not (channels or picks_channel)
    if is_batch or array.dtype.kind in "OU":
        raise UsageError(_ONE_CLIP)
    if array.ndim not in (1, 2):
        raise UsageError(f"Samples must have one or two axes, not the shape {array.shape}.")
    if array.dtype.kind != "f" and array.dtype.name not in ("uint8", "int8", "int16", "int32"):
        raise UsageError(
            f"The full scale of {array.dtype} samples is unknown. "
            "Pass floats between -1 and 1, int16 or int32."
        )
    if array.ndim == 1:
        array = array[:, None]
    elif array.shape[1] != channels and (channels or array.shape[0] < array.shape[1]):
        array = array.T
    if channels and array.shape[1] != channels:
        raise UsageError(f"A block of the shape {np.shape(samples)} has not {channels} channels.")
    starts = range(0, len(array) if array.size else 0, BLOCK_SAMPLES)
    blocks = (_to_float(array[start : start + BLOCK_SAMPLES]) for start in starts)
    return Recording("The samples", round(sample_rate), array.shape[1], blocks)


def _to_float(block: np.ndarray) -> Samples:
    floats = block.astype(np.float32)  # A copy, as a live source refills its buffer.
    if block.dtype.kind == "f":
        return floats
    full_scale = np.float32(1 << (8 * block.itemsize - 1))
    return floats / full_scale - np.float32(block.dtype.kind == "u")
