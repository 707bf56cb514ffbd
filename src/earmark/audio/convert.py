"""Bringing a stream to the rate and channel count that a model takes."""

from collections.abc import Iterable, Iterator

import numpy as np

from earmark.audio.decode import Recording, Samples
from earmark.errors import EarmarkError

# The channels cancel each other if their mix has 30 dB less energy than the first one.
_CANCELLED = 1e-3
_ENERGY_STRIDE = 7  # Energy is estimated from one in this many samples.


def pick_channel(
    blocks: Iterable[Samples], recording: Recording, channel: int | None
) -> Iterator[Samples]:
    """Keep one `channel` of the `blocks` of `recording`, counted from 1, or all for `None`.

    Raises:
        EarmarkError: The recording has no such channel.
    """
    if channel is None:
        return iter(blocks)
    if not 1 <= channel <= recording.channels:
        raise EarmarkError(
            f"{recording.name}: has no channel {channel}; choose from 1 to {recording.channels}."
        )
    return (block[:, channel - 1 : channel] for block in blocks)


class Converter:
    """Mixes a stream to a number of `channels`, and resamples it `from_rate` `to_rate` (in Hz).

    The result does not depend on how the input is cut into blocks.
    """

    def __init__(self, from_rate: int, to_rate: int, channels: int) -> None:
        self._channels, self._mixer = channels, Mixer(channels)
        self._resampler = None
        if from_rate != to_rate:
            import soxr

            self._resampler = soxr.ResampleStream(from_rate, to_rate, channels)

    def push(self, block: Samples, last: bool = False) -> Samples:
        """Convert the next `block` `(samples, channels)`. `last` flushes the resampler."""
        mixed = self._mixer.push(block)
        if not self._resampler:
            return mixed
        return self._resampler.resample_chunk(np.ascontiguousarray(mixed), last=last)

    def finish(self) -> Samples:
        """Return the samples that the resampler still holds."""
        return self.push(np.zeros((0, self._channels), np.float32), last=True)


def convert(
    blocks: Iterable[Samples], from_rate: int, to_rate: int, channels: int
) -> Iterator[Samples]:
    """Yield all `blocks` as a `Converter` with these arguments converts them."""
    converter = Converter(from_rate, to_rate, channels)
    yield from map(converter.push, blocks)
    if len(rest := converter.finish()):
        yield rest


class Mixer:
    """Brings the blocks `(samples, channels)` of one stream to a number of channels.

    Mono is the mean of the channels. For as long as they have cancelled each other, as with a
    microphone that is wired in opposite phase, it is the first channel instead.
    """

    def __init__(self, channels: int = 1) -> None:
        self._channels = channels
        self._mix_energy = self._first_energy = 0.0

    def push(self, block: Samples) -> Samples:
        """Return the next block, with the wanted number of channels."""
        present = block.shape[1]
        if present == self._channels:
            return block
        if self._channels > 1:
            return block[:, np.arange(self._channels) % present]
        # A product is several times faster than a mean over so short an axis.
        mix = block @ np.full(present, 1 / present, np.float32)
        self._mix_energy += float(np.square(mix[::_ENERGY_STRIDE]).sum())
        self._first_energy += float(np.square(block[::_ENERGY_STRIDE, 0]).sum())
        return block[:, :1] if self._mix_energy < _CANCELLED * self._first_energy else mix[:, None]
