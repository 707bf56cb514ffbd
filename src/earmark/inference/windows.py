"""Logits of a window that slides along a stream, in constant memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earmark.audio.decode import Samples
from earmark.inference.contract import LOGITS, WINDOW_LOGITS
from earmark.inference.engine import Engine

_CHUNK_SAMPLES = 1 << 19


@dataclass(frozen=True)
class Windows:
    logits: Samples
    """`(windows, classes)`; window `i` of the stream starts at sample `i * hop`."""
    audible: NDArray[np.bool_]


class WindowScanner:
    """Takes blocks `(samples, channels)` at the model's rate.

    Chunks are anchored at absolute positions, so the result does not depend on the blocks' sizes.
    Where the model has `window_logits`, overlapping windows share their work.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._info = engine, engine.info
        self._shared = WINDOW_LOGITS in engine.outputs
        span = max(_CHUNK_SAMPLES, 4 * self._info.window) if self._shared else _CHUNK_SAMPLES // 2
        self._per_chunk = max(1, span // self._info.hop)
        self._blocks: list[Samples] = []
        self._held_from = self._received = self._done = 0

    def push(self, block: Samples) -> Iterator[Windows]:
        self._blocks.append(block)
        self._received += len(block)
        while self._received >= self._end_of(self._done + self._per_chunk) + self._info.context:
            yield self._scan(self._per_chunk)

    def finish(self) -> Iterator[Windows]:
        """The remaining windows. Only a stream shorter than one window is padded, as in training.

        A longer one is not, since a sudden silence is a sound of its own. Shared windows hear the
        last fraction of a hop as context; otherwise one more window ends where the stream does.
        """
        info = self._info
        if self._received < info.window:
            self._blocks.append(np.zeros((info.window - self._received, info.channels), np.float32))
        hops, tail = divmod(max(self._received - info.window, 0), info.hop)
        while self._done <= hops:
            yield self._scan(min(self._per_chunk, hops + 1 - self._done))
        if tail and not self._shared:
            last = np.concatenate(self._blocks)[-info.window :]
            logits = self._engine.run(np.ascontiguousarray(last.T)[None], [LOGITS])[0]
            yield Windows(logits, self._audible(last, 1))

    def _end_of(self, windows: int) -> int:
        return (windows - 1) * self._info.hop + self._info.window

    def _scan(self, number: int) -> Windows:
        info = self._info
        held = self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)
        start = self._done * info.hop - self._held_from
        stop = self._end_of(self._done + number) - self._held_from
        if self._shared:
            chunk = np.ascontiguousarray(held[: stop + info.context].T)[None]
            logits = self._engine.run(chunk, [WINDOW_LOGITS])[0][0, start // info.hop :][:number]
        else:
            batch = sliding_window_view(held[start:stop], info.window, axis=0)[:: info.hop]
            logits = self._engine.run(np.ascontiguousarray(batch), [LOGITS])[0]
        heard_to = min(stop + min(info.hop, info.context), self._received - self._held_from)
        self._done += number
        keep_from = max(0, self._done * info.hop - max(info.context, info.hop))
        self._blocks = [held[keep_from - self._held_from :]]
        self._held_from = keep_from
        return Windows(logits, self._audible(held[start:heard_to], number))

    def _audible(self, samples: Samples, number: int) -> NDArray[np.bool_]:
        """Judged by half of each window's swing, so that a constant offset is silence too."""
        steps = -(-self._info.window // self._info.hop) + self._shared
        swings = np.zeros(number + steps - 1, np.float32)
        starts = np.arange(0, len(samples), self._info.hop)
        highs, lows = np.maximum.reduceat(samples, starts), np.minimum.reduceat(samples, starts)
        swings[: len(starts)] = (highs - lows).max(1) / 2
        return sliding_window_view(swings, steps).max(1) >= self._info.silence_peak


def scan(engine: Engine, blocks: Iterable[Samples]) -> Iterator[Windows]:
    scanner = WindowScanner(engine)
    for block in blocks:
        yield from scanner.push(block)
    yield from scanner.finish()
