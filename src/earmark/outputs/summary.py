"""Counts of events by folder, day and class, with the hours that were analysed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.inference.model_info import UNKNOWN
from earmark.inference.recording_events import RecordingEvents
from earmark.messages import count, duration
from earmark.surveys.periods import clock_hours

COLUMNS = ("folder", "day", "label", "events", "event_seconds", "hours")


@dataclass
class Summary:
    """The running totals of a detection job, for a model with the classes `labels`."""

    labels: Sequence[str]
    recordings: int = 0
    failures: list[EarmarkError] = field(default_factory=list)
    _seconds: dict[tuple[str, ...], float] = field(default_factory=dict)
    _events: Counter[tuple[str, ...]] = field(default_factory=Counter)
    _event_seconds: dict[tuple[str, ...], float] = field(default_factory=dict)

    def add(self, result: RecordingEvents) -> None:
        """Count one recording's `result`."""
        self.recordings += 1
        folder = str(Path(result.path).parent)
        for day, seconds in _by_day(result):
            self._seconds[folder, day] = self._seconds.get((folder, day), 0.0) + seconds
        for event in result.events:
            began = result.time_of(event)
            key = (folder, began.date().isoformat() if began else "", event.label)
            self._events[key] += 1
            self._event_seconds[key] = self._event_seconds.get(key, 0.0) + event.end - event.start

    def rows(self) -> Iterator[tuple[object, ...]]:
        """Yield rows of `COLUMNS`. The day is empty for a recording with no clock time."""
        for place, seconds in sorted(self._seconds.items()):
            for label in dict.fromkeys([*self.labels, UNKNOWN]):
                key = (*place, label)
                if label in self.labels or self._events[key]:
                    event_seconds = round(self._event_seconds.get(key, 0.0), 2)
                    yield *key, self._events[key], event_seconds, round(seconds / 3600, 4)

    def __str__(self) -> str:
        hours = sum(self._seconds.values()) / 3600
        length = duration(hours)
        failed = f" {count(len(self.failures), 'input')} failed." if self.failures else ""
        events = count(self._events.total(), "event")
        return f"{events} in {count(self.recordings, 'recording')}, {length}.{failed}"


def _by_day(result: RecordingEvents) -> Iterator[tuple[str, float]]:
    if result.began is None:
        yield "", result.duration_s
        return
    for hour, start_s, end_s in clock_hours(result.began, result.duration_s):
        yield hour.date().isoformat(), end_s - start_s
