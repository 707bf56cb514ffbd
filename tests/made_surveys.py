"""Events and decisions that tests make without a model."""

from pathlib import Path

import numpy as np

from earmark.inference.recording_events import RecordingEvents
from earmark.surveys.decisions import COLUMNS, parse_decision
from earmark.surveys.detections import EVENT, Detections, DetectionSource
from earmark.tables.read import Row

ROOT = Path("/survey").absolute()
LABELS = ["owl", "fox"]


def detections(recordings, events, **source):
    """Recordings are (name, began, seconds), events (recording, start, end, label, score)."""
    searched = [RecordingEvents(str(ROOT / n), s, 8000, began, []) for n, began, s in recordings]
    rows = sorted(
        (r, start, end, LABELS.index(name), score) for r, start, end, name, score in events
    )
    return Detections(searched, [ROOT], LABELS, np.array(rows, EVENT), DetectionSource(**source))


def decision(start, end, label, detected="owl", path="a.wav", word="", model="", channel=""):
    cells = [path, str(start), str(end), label, word, detected, model, str(channel)]
    columns = {name: number for number, name in enumerate([*COLUMNS, "model", "channel"])}
    return parse_decision(Row(ROOT / "reviews.csv", 2, cells), columns)
