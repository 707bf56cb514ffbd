"""`demo`: make a small set, train on it, answer for new clips, and find events in a recording."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from earmark.datasets.synthetic import CLIP_S, SOUNDS, write_clip, write_recording
from earmark.errors import UsageError
from earmark.inference.classifier import load
from earmark.inference.detector import Event
from earmark.inference.tasks import Prediction
from earmark.messages import log
from earmark.outputs.run_folder import Run
from earmark.report.text import table
from earmark.workflows.train import train

_CLIPS_PER_CLASS, _FOLDS = 30, 3


@dataclass(frozen=True)
class Demo:
    """What the demo made and found. `placed` holds each event's start in seconds and its class."""

    run: Run
    new_clips: Path
    predictions: list[Prediction]
    recording: Path
    placed: list[tuple[float, str]]
    events: list[Event]

    def events_table(self) -> str:
        """Return the events that were placed beside those that were found."""
        rows = [
            (start, f"{label}, {start:.1f} to {start + CLIP_S:.1f} s", "")
            for start, label in self.placed
        ]
        for event in sorted(self.events, key=lambda event: event.start):
            found = f"{event.label}, {event.start:.1f} to {event.end:.1f} s"
            near = (
                n for n, row in enumerate(rows) if abs(row[0] - event.start) < CLIP_S and not row[2]
            )
            if (index := next(near, None)) is None:
                rows.append((event.start, "", found))
            else:
                rows[index] = (*rows[index][:2], found)
        return table([("Put there", "Found"), *(row[1:] for row in sorted(rows))], left=2)


def demo(folder: Path | None = None) -> Demo:
    """Run the demo in `folder`, or else in a new one named `earmark-demo`."""
    if folder is None:
        names = (Path("earmark-demo" + f"-{number}" * (number > 1)) for number in count(1))
        folder = next(name for name in names if not name.exists())
    places = clips, new_clips, recording, out = [
        folder / n for n in ("clips", "new", "long.wav", "run")
    ]
    if taken := [path for path in places if path.exists()]:
        raise UsageError(f"{taken[0]} already exists. Give the demo a new folder.")
    log.info(f"Making synthetic sounds in {clips}. They are not recordings, and are easy to learn.")
    rng = np.random.default_rng(0)
    for label in SOUNDS:
        for number in range(1, _CLIPS_PER_CLASS + 1):
            write_clip(clips / label / f"{label}_{number:02}.wav", label, rng)
        write_clip(new_clips / f"{label}.wav", label, rng)
    placed = write_recording(recording, rng)
    run = train(clips, out, folds=_FOLDS)
    model = load(run)
    predictions = [model.predict(new_clips / f"{label}.wav") for label in SOUNDS]
    return Demo(run, new_clips, predictions, recording, placed, list(model.detect(recording)))
