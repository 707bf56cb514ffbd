"""All that was detected in one recording."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from earmark.audio.editor_time import EditorTime
from earmark.audio.event_bands import Band
from earmark.inference.detector import Event


@dataclass(frozen=True)
class RecordingEvents:
    """A recording's events, with the facts that an output needs about the recording."""

    path: str
    duration_s: float
    sample_rate: int
    began: datetime | None
    """The clock time of its start, if known."""
    events: list[Event]
    """Sorted by start."""
    editor_time: EditorTime = field(default_factory=EditorTime)
    bands_hz: Sequence[Band | None] = ()
    """Each event's lowest and highest frequency, if they were measured."""

    def time_of(self, event: Event) -> datetime | None:
        """Return the clock time at which an event began, if the recording has one."""
        return self.began and self.began + timedelta(seconds=event.start)
