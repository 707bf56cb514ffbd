"""Bringing a stream to the rate and channel count that a model takes."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from earmark.audio.decode import Recording, Samples
from earmark.errors import EarmarkError


def pick_channel(
    blocks: Iterable[Samples], recording: Recording, channel: int | None
) -> Iterator[Samples]:
    """Keep one channel, counted from 1, or all of them for `None`."""
    if channel is None:
        return iter(blocks)
    if not 1 <= channel <= recording.channels:
        raise EarmarkError(
            f"{recording.name}: has no channel {channel}; choose from 1 to {recording.channels}."
        )
    return (block[:, channel - 1 : channel] for block in blocks)


def convert(
    blocks: Iterable[Samples], from_rate: int, to_rate: int, channels: int
) -> Iterator[Samples]:
    """The result does not depend on how the input is cut into blocks."""
    mixed = (remix(block, channels) for block in blocks)
    if from_rate == to_rate:
        yield from mixed
        return
    resampler = soxr.ResampleStream(from_rate, to_rate, channels)
    for block in mixed:
        yield resampler.resample_chunk(np.ascontiguousarray(block))
    yield resampler.resample_chunk(np.zeros((0, channels), np.float32), last=True)


def remix(block: Samples, channels: int) -> Samples:
    present = block.shape[1]
    if present == channels:
        return block
    if channels == 1:
        # A product is several times faster than a mean over so short an axis.
        return (block @ np.full(present, 1 / present, np.float32))[:, None]
    return block[:, np.arange(channels) % present]
