"""Timed events in a stream. Files and live input both go through `Detector`."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from earmark.audio.decode import Recording
from earmark.errors import UsageError
from earmark.inference.model_info import UNKNOWN, Floats, ModelInfo
from earmark.inference.readouts import ChunkScores
from earmark.inference.score_track import ScoreTrack, StepScores
from earmark.inference.session import ModelSession
from earmark.inference.spans import Span, SpanEdge, SpanFinder, release_threshold
from earmark.messages import some

# By default, events of one class that are at most this many steps apart are merged.
_GAP_STEPS = 3
_MAX_DURATION_S = 86_400


@dataclass(frozen=True, slots=True)
class Event:
    """One detected sound.

    Attributes:
        start: In seconds from the start of the audio.
        end: In seconds from the start of the audio.
        label: Its class.
        confidence: The highest score that it reached, from 0 to 1.
    """

    start: float
    end: float
    label: str
    confidence: float


@dataclass(frozen=True, slots=True)
class EventChange:
    """The news that an event has begun (`open`) or ended (`close`)."""

    state: Literal["open", "close"]
    event: Event


def closed(changes: Iterable[EventChange]) -> list[Event]:
    """Return the events that have ended."""
    return [change.event for change in changes if change.state == "close"]


@dataclass(frozen=True)
class DetectOptions:
    """How scores become events. A value out of range raises `UsageError`.

    Attributes:
        threshold: The confidence from 0 to 1 that opens an event, in place of the model's own.
        class_thresholds: The same for single classes, in place of `threshold`.
        merge_gap_s: Events of one class that are at most so many seconds apart become one.
        timeline: Whether to give one class at a time, with no gaps. By default, scene models do.
        unknown_after_s: Also report sound of no class, once it has lasted so many seconds.
        channel: The one channel to use, counted from 1.
    """

    threshold: float | None = None
    class_thresholds: Mapping[str, float] | None = None
    merge_gap_s: float | None = None
    timeline: bool | None = None
    unknown_after_s: float | None = None
    channel: int | None = None

    def __post_init__(self) -> None:
        """Check the ranges."""
        for value in (self.threshold, *(self.class_thresholds or {}).values()):
            if value is not None and not 0 < value <= 1:
                raise UsageError(f"A threshold is above 0 and at most 1, not {value}.")
        for seconds in (self.merge_gap_s, self.unknown_after_s):
            if seconds is not None and not 0 <= seconds <= _MAX_DURATION_S:
                raise UsageError(f"A duration is from 0 to {_MAX_DURATION_S} s, not {seconds}.")

    def is_timeline(self, info: ModelInfo) -> bool:
        """Return whether the events of the model that `info` describes form a timeline."""
        return info.scenes if self.timeline is None else self.timeline

    def thresholds(self, info: ModelInfo) -> Floats:
        """Return each class's threshold, or raise `UsageError` if they do not suit `info`."""
        stored = info.calibration
        if self.is_timeline(info) and self.merge_gap_s is not None:
            raise UsageError("A timeline has no gaps to merge. Add --events, or drop --merge-gap.")
        if self.is_timeline(info):
            values = stored.thresholds or (0.5 * info.multi_label,) * len(info.labels)
        else:
            values = stored.event_thresholds or (0.5,) * len(info.labels)
        chosen = np.array(values if self.threshold is None else [self.threshold] * len(values))
        folded = {label.casefold(): label for label in info.labels} if self.class_thresholds else {}
        for name, value in (self.class_thresholds or {}).items():
            label = name if name in info.labels else folded.get(name.strip().casefold())
            if label is None:
                raise UsageError(f"The model has no class '{name}', only {some(info.labels, 20)}.")
            chosen[info.labels.index(label)] = value
        return chosen


def parse_thresholds(entries: Iterable[str]) -> tuple[float | None, dict[str, float]]:
    """Return the common threshold and each class's, from texts like `0.8` and `dog=0.9,cat=0.6`."""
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
    """Hysteresis thresholding of one stream's scores, which it takes chunk by chunk."""

    def __init__(self, session: ModelSession, options: DetectOptions) -> None:
        info, self._options = session.info, options
        self._timeline, self._labels = options.is_timeline(info), (*info.labels, UNKNOWN)
        self._thresholds = options.thresholds(info)
        self.track = ScoreTrack(session, self._timeline)
        self.scores: Floats = np.zeros((0, len(info.labels)))
        """`(steps, classes)`: the scores that the last call brought."""
        self._audible = np.zeros(0, bool)
        gap = _GAP_STEPS * self.track.by_steps
        own_gap_s = None if self._timeline else info.merge_gap_s
        if (gap_s := own_gap_s if options.merge_gap_s is None else options.merge_gap_s) is not None:
            gap = round(gap_s / self.track.step_s)
        high = np.append(self._thresholds, 0.0)
        sustain = np.zeros_like(high)
        sustain[-1] = max(math.ceil((options.unknown_after_s or 0) / self.track.step_s) - 1, 0)
        high = np.zeros_like(high) if self._timeline else high
        self._finder, self._low = SpanFinder(high, gap, sustain), release_threshold(high)

    def scan(self, parts: Iterable[ChunkScores], recording: Recording) -> Iterator[list[Event]]:
        """Yield the events that end in each chunk of a recording, and then those left open."""
        for part in parts:
            yield closed(self.push(part))
        yield closed(self.finish(recording.duration_s))

    def push(self, part: ChunkScores, steps: StepScores | None = None) -> list[EventChange]:
        """Take the next chunk's scores, and return the events that began or ended in it.

        Detectors of one stream can share the `steps` from one track, in `finish` too.
        """
        self._audible = part.audible
        if self.track.by_steps and part.step_audible is not None:
            self._audible = part.step_audible
        return self._changes(self._find(steps or self.track.push(part)))

    def finish(self, duration_s: float, steps: StepScores | None = None) -> list[EventChange]:
        """End the stream at `duration_s` seconds, and close the open events."""
        steps = steps or self.track.finish()
        self._audible = np.full(len(steps.scores), self._audible[-1:].any())
        return self._changes(self._find(steps) + self._finder.finish(), duration_s)

    def open_events(self) -> list[Event]:
        """Return the events that have begun and not yet ended."""
        return [self._event(span, math.inf) for span in self._finder.open_spans]

    def _find(self, steps: StepScores) -> list[SpanEdge]:
        """Adds the column of `unknown`. A negative value keeps a column out of any event."""
        self.scores = scores = steps.scores
        holding = steps.release_scores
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
