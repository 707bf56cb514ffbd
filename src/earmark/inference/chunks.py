"""Cutting a stream into chunks that a model scores on their own, in constant memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from earmark.audio.decode import Samples

_CHUNK_SAMPLES = 1 << 19


@dataclass(frozen=True)
class Slide:
    """How a window moves, in samples. With a `context`, overlapping windows share their work."""

    window: int
    hop: int
    context: int
    channels: int

    @classmethod
    def by_halves(cls, window: int, channels: int) -> "Slide":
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

    def __init__(self, slide: Slide, eager_samples: int | None = None) -> None:
        self._slide = slide
        # Shared windows pay for their context once a chunk. Others are copied out one by one.
        span = max(2 * _CHUNK_SAMPLES, 4 * slide.window)
        self._most = max(1, span // slide.hop if slide.context else _CHUNK_SAMPLES // slide.window)
        self._fewest = min(self._most, max(1, (eager_samples or span) // slide.hop))
        self._blocks: list[Samples] = []
        self._held_from = self._received = self._done = 0

    def push(self, block: Samples) -> Iterator[Chunk]:
        self._blocks.append(block)
        self._received += len(block)
        while (ready := self._waiting(self._received - self._slide.context)) >= self._fewest:
            yield self._cut(min(ready, self._most), is_last=False)

    def finish(self) -> Iterator[Chunk]:
        """The remaining windows. Only a stream shorter than one window is padded, as in training.

        A longer one is not, since a sudden silence is a sound of its own. Shared windows hear the
        last fraction of a hop as context; otherwise one more window ends where the stream does.
        """
        slide, received = self._slide, self._received
        if received < slide.window:
            self._blocks.append(np.zeros((slide.window - received, slide.channels), np.float32))
        has_tail = not slide.context and max(received - slide.window, 0) % slide.hop > 0
        while (left := self._waiting(max(received, slide.window))) > 0:
            yield self._cut(min(left, self._most), is_last=left <= self._most and not has_tail)
        if has_tail:
            start, last = received - slide.window, np.concatenate(self._blocks)[-slide.window :]
            yield Chunk(last, start, start, 1, slide.window, is_last=True)

    def _waiting(self, end: int) -> int:
        """How many windows that lie before `end` have not been given yet."""
        return (end - self._slide.window) // self._slide.hop + 1 - self._done

    def _cut(self, windows: int, is_last: bool) -> Chunk:
        slide, origin = self._slide, self._held_from
        held = self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)
        start = self._done * slide.hop
        samples = held[: start + (windows - 1) * slide.hop + slide.window + slide.context - origin]
        self._done += windows
        self._held_from = max(0, self._done * slide.hop - max(slide.context, slide.hop))
        self._blocks = [held[self._held_from - origin :]]
        heard = min(len(samples), self._received - origin)
        return Chunk(samples, origin, start, windows, heard, is_last)


def chunks_of(blocks: Iterable[Samples], slide: Slide) -> Iterator[Chunk]:
    chunker = Chunker(slide)
    for block in blocks:
        yield from chunker.push(block)
    yield from chunker.finish()
