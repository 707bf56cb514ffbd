"""The events of many recordings, as one array."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earmark.inference.detector import Event
from earmark.inference.recording_events import RecordingEvents

EVENT = np.dtype(
    [("recording", "i4"), ("start", "f8"), ("end", "f8"), ("label", "i4"), ("confidence", "f8")]
)
"""`recording` and `label` are positions in the lists of `Detections`. Times are in seconds."""
Events = NDArray[Any]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class DetectionSource:
    """What is known of how events were detected.

    Attributes:
        model: The `model_id` of the model, or nothing if that is unknown.
        trained_on: The tables and folders that the model was trained on.
        channel: The channel that was searched, counted from 1, or `None` for the mix.
    """

    model: str = ""
    trained_on: Sequence[str] = ()
    channel: int | None = None


@dataclass(frozen=True)
class Detections:
    """All that a detector found in a set of recordings.

    Attributes:
        recordings: Every recording that was searched, by its absolute path, with or without events.
            Their own lists of events are not used.
        roots: The folders in which they were looked for.
        labels: The classes.
        events: An array of `EVENT`, sorted by recording and start. A confidence that is not known
            is NaN.
        source: The model and the channel.
    """

    recordings: Sequence[RecordingEvents]
    roots: Sequence[Path]
    labels: Sequence[str]
    events: Events
    source: DetectionSource = DetectionSource()

    def span_of(self, recording: int) -> slice:
        """Return where the events of the recording with this number are in `events`."""
        # np.searchsorted would copy the whole column first.
        numbers = self.events["recording"]
        return slice(bisect_left(numbers, recording), bisect_left(numbers, recording + 1))

    def event(self, index: int) -> Event:
        """Return the event at a position in `events`."""
        _, start, end, label, confidence = self.events[index].tolist()
        return Event(start, end, self.labels[label], confidence)


def event_array(recording: int, events: Iterable[Event], numbers: Mapping[str, int]) -> Events:
    """Return one recording's events as an array of `EVENT`. `numbers` numbers the classes."""
    rows = [(recording, e.start, e.end, numbers[e.label], e.confidence) for e in events]
    return np.array(rows, EVENT)


def model_id(digest: str) -> str:
    """Shorten a model file's SHA-256 digest to a name that a spreadsheet takes for text."""
    return f"sha256:{digest[:12]}"
