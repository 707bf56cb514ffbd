"""Which events count in a survey, given thresholds and decisions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from earmark.datasets.labels import spelling_key
from earmark.errors import UsageError
from earmark.surveys.detections import Mask
from earmark.surveys.sampling import Indices
from earmark.surveys.thresholds import UNREACHED
from earmark.surveys.verdicts import Verdicts


@dataclass(frozen=True)
class CountedEvents:
    """The events that count.

    Attributes:
        labels: The detector's classes, and then those that a review added.
        positions: `(counted,)`: where each is among the events of `Detections`.
        classes: `(counted,)`: its position in `labels`.
        confirmed: `(counted,)`: whether a review gave it that class.
    """

    labels: list[str]
    positions: Indices
    classes: Indices
    confirmed: Mask


def counted_events(verdicts: Verdicts, thresholds: Mapping[str, float]) -> CountedEvents:
    """Keep the events that a review confirmed, and the unreviewed ones that reach their threshold.

    A relabelled event counts for its new class, unless an event of that class is counted there.

    Raises:
        UsageError: There are thresholds, and an event has no confidence.
    """
    detections = verdicts.detections
    events, labels = detections.events, list(detections.labels)
    if thresholds and np.isnan(events["confidence"]).any():
        raise UsageError("Some events have no confidence, so thresholds cannot be applied.")
    least = np.array([thresholds.get(label, 0.0) for label in labels])[events["label"]]
    passes = ~(events["confidence"] < least) & (least < UNREACHED)
    counts = np.where(verdicts.decided, verdicts.correct, passes)
    classes, confirmed = events["label"].astype(np.intp), verdicts.correct.copy()
    numbers = {spelling_key(label): number for number, label in enumerate(labels)}
    for index, label in verdicts.relabelled.items():
        if (number := numbers.setdefault(spelling_key(label), len(labels))) == len(labels):
            labels.append(label)
        event, span = events[index], detections.span_of(events["recording"][index])
        overlaps = (events["start"][span] < event["end"]) & (event["start"] < events["end"][span])
        if not (overlaps & counts[span] & (classes[span] == number)).any():
            counts[index], confirmed[index], classes[index] = True, True, number
    return CountedEvents(labels, np.flatnonzero(counts), classes[counts], confirmed[counts])
