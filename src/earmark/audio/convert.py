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


class Converter:
    """The result does not depend on how the input is cut into blocks."""

    def __init__(self, from_rate: int, to_rate: int, channels: int) -> None:
        self._channels = channels
        self._resampler = from_rate != to_rate and soxr.ResampleStream(from_rate, to_rate, channels)

    def push(self, block: Samples, last: bool = False) -> Samples:
        mixed = remix(block, self._channels)
        if not self._resampler:
            return mixed
        return self._resampler.resample_chunk(np.ascontiguousarray(mixed), last=last)

    def finish(self) -> Samples:
        return self.push(np.zeros((0, self._channels), np.float32), last=True)


def convert(
    blocks: Iterable[Samples], from_rate: int, to_rate: int, channels: int
) -> Iterator[Samples]:
    converter = Converter(from_rate, to_rate, channels)
    yield from map(converter.push, blocks)
    if len(rest := converter.finish()):
        yield rest


def remix(block: Samples, channels: int) -> Samples:
    present = block.shape[1]
    if present == channels:
        return block
    if channels == 1:
        # A product is several times faster than a mean over so short an axis.
        return (block @ np.full(present, 1 / present, np.float32))[:, None]
    return block[:, np.arange(channels) % present]
