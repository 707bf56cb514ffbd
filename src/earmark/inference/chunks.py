"""Cutting a stream into chunks that a model scores on their own, in constant memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.convert import convert
from earmark.audio.decode import Samples

_CHUNK_SAMPLES = 1 << 19


@dataclass(frozen=True)
class WindowSpec:
    """How windows are laid over audio. Lengths are in samples.

    Attributes:
        window: A window's length.
        hop: The step between windows.
        context: How much audio the model needs before a run of windows, which it then scores in
            one pass. 0 for a model that takes each window by itself.
        channels: How many the model takes.
        lookahead: How much it needs after the run. 0 means as much as `context`.
        padding: How much silence after a short clip gives the same scores as filling the window
            with it. 0 for a model that needs a whole window.
    """

    window: int
    hop: int
    context: int
    channels: int
    lookahead: int = 0
    padding: int = 0

    @property
    def after(self) -> int:
        """How much audio the model needs after a run of windows."""
        return self.lookahead or self.context

    @property
    def audible_hops(self) -> int:
        """In how many hops, from a window's start on, a sound makes that window audible."""
        return -(-self.window // self.hop) + (self.context > 0)

    def padded_length(self, samples: int) -> int:
        """Return the length at which the model takes a clip of fewer `samples` than a window."""
        # In whole hops, so that clips of about one length go through the model together.
        enough = (samples // self.hop + 1) * self.hop + self.padding
        return min(enough, self.window) if self.padding else self.window

    @classmethod
    def half_overlapping(cls, window: int, channels: int) -> WindowSpec:
        """Return the windows of a model that takes each one by itself."""
        return cls(window, window // 2, 0, channels)


@dataclass(frozen=True)
class Chunk:
    """A run of windows, with as much context on both sides as the stream has.

    Attributes:
        samples: `(samples, channels)` at the model's rate.
        origin: The position of `samples` in the stream.
        start: The position of the first window in the stream.
        windows: How many it holds.
        unpadded: How many of `samples` are real audio.
        is_last: Whether the stream ends with it.
    """

    samples: Samples
    origin: int
    start: int
    windows: int
    unpadded: int
    is_last: bool

    def model_input(self, spec: WindowSpec) -> Samples:
        """Return `(rows, channels, samples)`: one row with context, or else a row a window."""
        if spec.context:
            return np.ascontiguousarray(self.samples.T)[None]
        windows = sliding_window_view(self.samples[self.start - self.origin :], spec.window, axis=0)
        return np.ascontiguousarray(windows[:: spec.hop][: self.windows])


class Chunker:
    """Cuts blocks `(samples, channels)` at the model's rate into chunks.

    Windows are anchored at absolute positions, so their scores do not depend on the blocks' sizes.
    With `min_chunk_samples`, a chunk is given as soon as it advances that far, for live input.
    With `one_window_per_chunk`, no window has more audio after it than `spec` says.
    """

    def __init__(
        self,
        spec: WindowSpec,
        min_chunk_samples: int | None = None,
        one_window_per_chunk: bool = False,
    ) -> None:
        self._spec = spec
        # Long chunks amortise a model's context. Without one, each window is a copy in memory.
        # Neighbouring chunks both encode the overlap, which is kept to about a tenth of the work.
        overlap = spec.context + spec.window + spec.after
        span = max(2 * _CHUNK_SAMPLES, 4 * spec.window, min(10 * overlap, 4 * _CHUNK_SAMPLES))
        self._max_windows = max(
            1,
            span // spec.hop if spec.context else _CHUNK_SAMPLES // spec.window,
        )
        if one_window_per_chunk:
            self._max_windows = 1
        self._min_windows = min(self._max_windows, max(1, (min_chunk_samples or span) // spec.hop))
        self._blocks: list[Samples] = []
        self._held_from = self._received = self._done = 0

    def push(self, block: Samples) -> Iterator[Chunk]:
        """Take the next block, and yield the chunks that it completes."""
        self._blocks.append(block)
        self._received += len(block)
        while (ready := self._waiting(self._received - self._spec.after)) >= self._min_windows:
            yield self._cut(min(ready, self._max_windows), is_last=False)

    def finish(self) -> Iterator[Chunk]:
        """Yield the remaining windows. Only a stream shorter than one is padded, as in training.

        A longer one is not, since a sudden silence is a sound of its own. A model with context gets
        the last fraction of a hop as context; otherwise one more window ends where the stream does.
        """
        spec, received = self._spec, self._received
        if received < spec.window:
            missing = spec.padded_length(received) - received
            self._blocks.append(np.zeros((missing, spec.channels), np.float32))
        has_tail = not spec.context and max(received - spec.window, 0) % spec.hop > 0
        while (left := self._waiting(max(received, spec.window))) > 0:
            yield self._cut(
                min(left, self._max_windows), is_last=left <= self._max_windows and not has_tail
            )
        if has_tail:
            start = received - spec.window
            last = np.concatenate(self._blocks)[-spec.window :]
            yield Chunk(last, start, start, 1, spec.window, is_last=True)

    def _waiting(self, end: int) -> int:
        """How many windows that lie before `end` have not been given yet."""
        return (end - self._spec.window) // self._spec.hop + 1 - self._done

    def _cut(self, windows: int, is_last: bool) -> Chunk:
        spec, origin = self._spec, self._held_from
        held = self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)
        start = self._done * spec.hop
        samples = held[: start + (windows - 1) * spec.hop + spec.window + spec.after - origin]
        self._done += windows
        self._held_from = max(0, self._done * spec.hop - max(spec.context, spec.hop))
        self._blocks = [held[self._held_from - origin :]]
        unpadded = min(len(samples), self._received - origin)
        return Chunk(samples, origin, start, windows, unpadded, is_last)


def chunks_of(blocks: Iterable[Samples], spec: WindowSpec) -> Iterator[Chunk]:
    """Yield the chunks of a whole stream of blocks that are at the model's rate."""
    chunker = Chunker(spec)
    for block in blocks:
        yield from chunker.push(block)
    yield from chunker.finish()


def resampled_chunks(
    blocks: Iterable[Samples], from_rate: int, to_rate: int, spec: WindowSpec
) -> Iterator[Chunk]:
    """Yield the chunks of blocks that first need the model's rate, in Hz, and its channels."""
    return chunks_of(convert(blocks, from_rate, to_rate, spec.channels), spec)
