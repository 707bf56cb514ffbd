"""Timed events in a stream. Files and live input both go through `Detector`."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from earmark.errors import UsageError
from earmark.inference.chunk_scores import ChunkScores
from earmark.inference.model_info import UNKNOWN, Floats, ModelInfo
from earmark.inference.score_track import ScoreTrack, StepScores
from earmark.inference.session import ModelSession
from earmark.inference.spans import Span, SpanEdge, SpanFinder, release_threshold
from earmark.messages import some

_GAP_STEPS = 3
_MAX_DURATION_S = 86_400


@dataclass(frozen=True, slots=True)
class Event:
    start: float
    end: float
    """Seconds from the start of the audio."""
    label: str
    confidence: float
    """The highest that it reached."""


@dataclass(frozen=True, slots=True)
class EventChange:
    state: Literal["open", "close"]
    event: Event


@dataclass(frozen=True)
class DetectOptions:
    threshold: float | None = None
    class_thresholds: Mapping[str, float] | None = None
    """These win over `threshold`, which wins over the model's own."""
    merge_gap_s: float | None = None
    """Events of one class that are no further apart become one."""
    timeline: bool | None = None
    """One class at a time, with no gaps. By default, what a model of scenes does."""
    unknown_after_s: float | None = None
    """Also report sound of no class, once it has lasted this long."""
    channel: int | None = None

    def __post_init__(self) -> None:
        for value in (self.threshold, *(self.class_thresholds or {}).values()):
            if value is not None and not 0 < value <= 1:
                raise UsageError(f"A threshold is above 0 and at most 1, not {value}.")
        for seconds in (self.merge_gap_s, self.unknown_after_s):
            if seconds is not None and not 0 <= seconds <= _MAX_DURATION_S:
                raise UsageError(f"A duration is from 0 to {_MAX_DURATION_S} s, not {seconds}.")

    def is_timeline(self, info: ModelInfo) -> bool:
        return info.scenes if self.timeline is None else self.timeline

    def thresholds(self, info: ModelInfo) -> Floats:
        stored = info.calibration
        if self.is_timeline(info) and self.merge_gap_s is not None:
            raise UsageError("A timeline has no gaps to merge. Add --events, or drop --merge-gap.")
        if self.is_timeline(info):
            values = stored.thresholds or (0.5 * info.multi_label,) * len(info.labels)
        else:
            values = stored.event_thresholds or (0.5,) * len(info.labels)
        chosen = np.array(values if self.threshold is None else [self.threshold] * len(values))
        folded = {label.casefold(): label for label in info.labels}
        for name, value in (self.class_thresholds or {}).items():
            label = name if name in info.labels else folded.get(name.strip().casefold())
            if label is None:
                raise UsageError(f"The model has no class '{name}', only {some(info.labels, 20)}.")
            chosen[info.labels.index(label)] = value
        return chosen


def parse_thresholds(entries: Iterable[str]) -> tuple[float | None, dict[str, float]]:
    """From texts such as `0.8` and `dog=0.9,rain=0.6`: the common one, and each class's."""
    values = {}
    for entry in entries:
        for part in re.split(r"(?<=\d),(?=[^=]*=)", entry):
            name, _, number = part.rpartition("=")
            try:
                values[name.strip()] = float(number.replace(",", "."))
            except ValueError:
                raise UsageError(f"A threshold is 0.8 or CLASS=0.8, not '{part}'.") from None
    return values.pop("", None), values


class Detector:
    """Takes the scores of one stream's chunks, in order."""

    def __init__(self, session: ModelSession, options: DetectOptions) -> None:
        info, self._options = session.info, options
        self._timeline, self._labels = options.is_timeline(info), (*info.labels, UNKNOWN)
        self._thresholds = options.thresholds(info)
        self.track = ScoreTrack(session, self._timeline)
        self.scores: Floats = np.zeros((0, len(info.labels)))
        """Of the steps that the last call brought."""
        self._audible = np.zeros(0, bool)
        gap = _GAP_STEPS * self.track.by_steps
        if options.merge_gap_s is not None:
            gap = round(options.merge_gap_s / self.track.step_s)
        high = np.append(self._thresholds, 0.0)
        sustain = np.zeros_like(high)
        sustain[-1] = max(math.ceil((options.unknown_after_s or 0) / self.track.step_s) - 1, 0)
        high = np.zeros_like(high) if self._timeline else high
        self._finder, self._low = SpanFinder(high, gap, sustain), release_threshold(high)

    def push(self, windows: ChunkScores) -> list[EventChange]:
        self._audible = windows.audible
        if self.track.by_steps and windows.step_audible is not None:
            self._audible = windows.step_audible
        return self._changes(self._find(self.track.push(windows)))

    def finish(self, duration_s: float) -> list[EventChange]:
        steps = self.track.finish()
        self._audible = np.full(len(steps.scores), self._audible[-1:].any())
        return self._changes(self._find(steps) + self._finder.finish(), duration_s)

    def open_events(self) -> list[Event]:
        return [self._event(span, math.inf) for span in self._finder.open_spans]

    def _find(self, steps: StepScores) -> list[SpanEdge]:
        """Adds the column of `unknown`. A negative value keeps a column out of any event."""
        self.scores = scores = steps.scores
        holding = steps.holding
        best = scores.max(1, initial=0.0)
        if self._timeline:
            wins = (scores.argmax(1)[:, None] == np.arange(scores.shape[1])) & (scores > 0)
            holding = scores = np.where(wins & (scores >= self._thresholds), scores, -1.0)
            is_unknown = (scores < 0).all(1)
        else:
            is_unknown = (holding < self._thresholds).all(1) & self._audible
            is_unknown &= self._options.unknown_after_s is not None
        held = np.column_stack([holding >= self._low[:-1], is_unknown])
        return self._finder.push(np.column_stack([scores, 1 - best]), held)

    def _changes(self, edges: list[SpanEdge], duration_s: float = math.inf) -> list[EventChange]:
        events = ((edge.opens, self._event(edge.span, duration_s)) for edge in edges)
        return [
            EventChange("open" if opens else "close", event)
            for opens, event in events
            if event.start < event.end
        ]

    def _event(self, span: Span, duration_s: float) -> Event:
        start, end = self.track.edge_s(span.start), self.track.edge_s(span.stop)
        # The last fraction of a step belongs to whatever lasted until then.
        is_last = span.stop == self._finder.position and math.isfinite(duration_s)
        end = duration_s if is_last else min(end, duration_s)
        return Event(round(start, 6), round(end, 6), self._labels[span.column], round(span.peak, 4))
