"""Cutting a stream into chunks that a model scores on their own, in constant memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from earmark.audio.decode import Samples

_CHUNK_SAMPLES = 1 << 19


@dataclass(frozen=True)
class WindowSpec:
    """How a window moves, in samples. With a `context`, overlapping windows share their work."""

    window: int
    hop: int
    context: int
    channels: int

    @classmethod
    def half_overlapping(cls, window: int, channels: int) -> "WindowSpec":
        """For a model that is run window by window."""
        return cls(window, window // 2, 0, channels)


@dataclass(frozen=True)
class Chunk:
    samples: Samples
    """Its windows, with the context on both sides as far as the stream has it."""
    origin: int
    """Where `samples` begins in the stream."""
    start: int
    """Where the first window begins in the stream."""
    windows: int
    heard: int
    """How many of `samples` are not padding."""
    is_last: bool


class Chunker:
    """Takes blocks `(samples, channels)` at the model's rate.

    Windows are anchored at absolute positions, so their scores do not depend on the blocks' sizes.
    With `eager_samples`, a chunk is given as soon as it advances that far, for live input.
    """

    def __init__(self, window_spec: WindowSpec, eager_samples: int | None = None) -> None:
        self._window_spec = window_spec
        # Shared windows pay for their context once a chunk. Others are copied out one by one.
        span = max(2 * _CHUNK_SAMPLES, 4 * window_spec.window)
        self._most = max(
            1,
            span // window_spec.hop
            if window_spec.context
            else _CHUNK_SAMPLES // window_spec.window,
        )
        self._fewest = min(self._most, max(1, (eager_samples or span) // window_spec.hop))
        self._blocks: list[Samples] = []
        self._held_from = self._received = self._done = 0

    def push(self, block: Samples) -> Iterator[Chunk]:
        self._blocks.append(block)
        self._received += len(block)
        while (ready := self._waiting(self._received - self._window_spec.context)) >= self._fewest:
            yield self._cut(min(ready, self._most), is_last=False)

    def finish(self) -> Iterator[Chunk]:
        """The remaining windows. Only a stream shorter than one window is padded, as in training.

        A longer one is not, since a sudden silence is a sound of its own. Shared windows hear the
        last fraction of a hop as context; otherwise one more window ends where the stream does.
        """
        window_spec, received = self._window_spec, self._received
        if received < window_spec.window:
            self._blocks.append(
                np.zeros((window_spec.window - received, window_spec.channels), np.float32)
            )
        has_tail = (
            not window_spec.context and max(received - window_spec.window, 0) % window_spec.hop > 0
        )
        while (left := self._waiting(max(received, window_spec.window))) > 0:
            yield self._cut(min(left, self._most), is_last=left <= self._most and not has_tail)
        if has_tail:
            start, last = (
                received - window_spec.window,
                np.concatenate(self._blocks)[-window_spec.window :],
            )
            yield Chunk(last, start, start, 1, window_spec.window, is_last=True)

    def _waiting(self, end: int) -> int:
        """How many windows that lie before `end` have not been given yet."""
        return (end - self._window_spec.window) // self._window_spec.hop + 1 - self._done

    def _cut(self, windows: int, is_last: bool) -> Chunk:
        window_spec, origin = self._window_spec, self._held_from
        held = self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)
        start = self._done * window_spec.hop
        samples = held[
            : start
            + (windows - 1) * window_spec.hop
            + window_spec.window
            + window_spec.context
            - origin
        ]
        self._done += windows
        self._held_from = max(
            0, self._done * window_spec.hop - max(window_spec.context, window_spec.hop)
        )
        self._blocks = [held[self._held_from - origin :]]
        heard = min(len(samples), self._received - origin)
        return Chunk(samples, origin, start, windows, heard, is_last)


def chunks_of(blocks: Iterable[Samples], window_spec: WindowSpec) -> Iterator[Chunk]:
    chunker = Chunker(window_spec)
    for block in blocks:
        yield from chunker.push(block)
    yield from chunker.finish()
