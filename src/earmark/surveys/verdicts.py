"""Applying a review's decisions to a detector's events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from earmark.datasets.labels import spelling_key
from earmark.surveys.decisions import Decision, RecordingDecisions, by_recording, is_class
from earmark.surveys.detections import Detections, DetectionSource, Mask
from earmark.surveys.recording_names import RecordingNames


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Events, and what a review says about each.

    Attributes:
        detections: The events and their recordings.
        decided: Which events a decision settles.
        correct: Which of those are of the class that was detected.
        trained_on: Which of those were settled by a row that the model may have been trained on.
        relabelled: The right class of wrong events that have one, by the events' positions.
        decisions: The decisions, by the number of their recording.
        unmatched: Those whose recording is not among the recordings.
    """

    detections: Detections
    decided: Mask
    correct: Mask
    trained_on: Mask
    relabelled: dict[int, str]
    decisions: dict[int, RecordingDecisions]
    unmatched: list[Decision]


def apply_decisions(
    detections: Detections, decisions: Iterable[Decision], names: RecordingNames | None = None
) -> Verdicts:
    """Settle each event that the decisions say enough about, by `RecordingDecisions.about`.

    Args:
        detections: The events, from any model and threshold.
        decisions: Rows of reviews, the earliest first.
        names: The look-up for the recordings of `detections`, if the caller has one.

    Raises:
        EarmarkError: A decision's path fits several recordings.
    """
    names = names or RecordingNames([one.path for one in detections.recordings], detections.roots)
    source, events = detections.source, detections.events
    placed = [
        (names.find(one.path, one.folder), one)
        for one in decisions
        if None in (one.channel, source.channel) or one.channel == source.channel
    ]
    grouped = by_recording((number, one) for number, one in placed if number is not None)
    tables = {one.row.source for _, one in placed}
    training_tables = {table for table in tables if _is_training_data(table, source)}
    decided, correct, trained_on = np.zeros((3, len(events)), bool)
    relabelled = {}
    for number, own in grouped.items():
        span = detections.span_of(number)
        for index in _touched(events["start"][span], events["end"][span], own.decisions):
            event = detections.event(index := span.start + index)
            if decision := own.about(event.start, event.end, event.label):
                decided[index] = True
                correct[index] = spelling_key(decision.heard) == spelling_key(event.label)
                # A decision on this model's own detection was made after its training.
                is_older = decision.model != source.model
                trained_on[index] = is_older and decision.row.source in training_tables
                if not correct[index] and is_class(decision.heard):
                    relabelled[index] = decision.heard
    unmatched = [one for number, one in placed if number is None]
    return Verdicts(detections, decided, correct, trained_on, relabelled, grouped, unmatched)


def _touched(starts: np.ndarray, ends: np.ndarray, decisions: Sequence[Decision]) -> list[int]:
    """The positions of the events that overlap any decision."""
    begun = np.sort([one.start for one in decisions]).searchsorted(ends, "left")
    ended = np.sort([one.end for one in decisions]).searchsorted(starts, "right")
    return np.flatnonzero(begun > ended).tolist()


def _is_training_data(table: Path, source: DetectionSource) -> bool:
    """Compared by the last names in the paths, since a project may have been moved since."""
    names = table.absolute().parts
    return any(
        parts[-2:] == names[-2:] or parts[-1:] == names[-2:-1] or parts == names[-1:]
        for parts in (PureWindowsPath(data).parts for data in source.trained_on)
    )
