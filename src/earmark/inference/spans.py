"""Hysteresis thresholding: from scores along a stream to spans of steps."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from earmark.inference.model_info import Floats

# An event ends where its odds fall below this share of the odds that open one.
_HYSTERESIS = np.exp(-1.0)


@dataclass(frozen=True, slots=True)
class Span:
    """The steps from `start` up to `stop` of one `column` of scores, whose highest is `peak`."""

    column: int
    start: int
    stop: int
    peak: float
    opened_at: int | None
    """The step at which it became an event, if it has."""


@dataclass(frozen=True, slots=True)
class SpanEdge:
    """At step `at`, a span was known to be an event, or to be over."""

    at: int
    opens: bool
    span: Span


def release_threshold(thresholds: Floats) -> Floats:
    """Return the scores under which events end, given those at which they open."""
    return _HYSTERESIS * thresholds / (1 - thresholds + _HYSTERESIS * thresholds)


class SpanFinder:
    """Finds spans in a stream of scores, whatever the blocks that it arrives in.

    Args:
        high: For each column, the score that one step of a span must reach to make it an event.
        gap: How many inactive steps a span may bridge.
        sustain: For each column, how many steps a span must last before it is an event.
    """

    def __init__(self, high: Floats, gap: int, sustain: Floats | None = None) -> None:
        self._high, self._gap = high, gap
        self._sustain = np.zeros(len(high), int) if sustain is None else sustain.astype(int)
        self._current: dict[int, Span] = {}
        self._position = 0

    @property
    def position(self) -> int:
        """How many steps have arrived."""
        return self._position

    @property
    def open_spans(self) -> list[Span]:
        """The events that have not ended."""
        return [span for span in self._current.values() if span.opened_at is not None]

    def push(self, scores: Floats, active: NDArray[np.bool_]) -> list[SpanEdge]:
        """Take `(steps, columns)` scores, `active` where above the release threshold."""
        first, edges = self._position, list[SpanEdge]()
        self._position += len(scores)
        # Each run of active steps, over all columns at once.
        columns, steps = np.nonzero(active.T)
        is_new = (np.diff(columns, prepend=-1) > 0) | (np.diff(steps, prepend=0) > self._gap + 1)
        bounds = np.r_[np.flatnonzero(is_new), len(steps)]
        starts, stops, values = bounds[:-1], bounds[1:], scores[steps, columns]
        # Most runs stay under the threshold, and join neither the last block nor the next.
        matters = np.logical_or.reduceat(values >= self._high[columns], starts)
        matters |= (steps[starts] <= self._gap) | (steps[stops - 1] + self._gap + 1 >= len(scores))
        for start, stop in zip(starts[matters].tolist(), stops[matters].tolist(), strict=True):
            column = int(columns[start])
            edges += self._close(column, before=first + int(steps[start]))
            edges += self._extend(column, first + steps[start:stop], values[start:stop])
        for column in list(self._current):
            edges += self._close(column, before=self._position)
        return sorted(edges, key=lambda edge: (edge.at, edge.opens, edge.span.column))

    def finish(self) -> list[SpanEdge]:
        """Close the open events."""
        spans = sorted(self.open_spans, key=lambda span: (span.stop, span.column))
        self._current = {}
        return [SpanEdge(self._position, False, span) for span in spans]

    def _close(self, column: int, before: int) -> list[SpanEdge]:
        span = self._current.get(column)
        if span is None or span.stop + self._gap >= before:
            return []
        del self._current[column]
        return [] if span.opened_at is None else [SpanEdge(span.stop + self._gap, False, span)]

    def _extend(self, column: int, steps: np.ndarray, scores: Floats) -> list[SpanEdge]:
        span = self._current.get(column) or Span(column, int(steps[0]), 0, 0.0, None)
        edges = []
        if span.opened_at is None:
            opening = (scores >= self._high[column]) & (steps - span.start >= self._sustain[column])
            if opening.any():
                index = opening.argmax()
                at, peak = int(steps[index]), max(span.peak, float(scores[: index + 1].max()))
                span = Span(column, span.start, at + 1, peak, at)
                edges.append(SpanEdge(at, True, span))
        peak = max(span.peak, float(scores.max()))
        self._current[column] = replace(span, stop=int(steps[-1]) + 1, peak=peak)
        return edges
