"""The work on one recording, the same on this machine and on a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import soundfile

from earmark.audio.clock import start_time
from earmark.audio.decode import Recording, open_recording
from earmark.audio.spans import cut
from earmark.files import text_file, whole_file
from earmark.inference.classifier import Classifier
from earmark.inference.detector import DetectOptions, Detector, Event
from earmark.messages import progress
from earmark.tables.write import write_rows
from earmark.workflows.batch.tree import Mirror, safe_name

_MARGIN_S, _LONGEST_CLIP_S = 0.5, 60.0


@dataclass(frozen=True)
class Found:
    path: str
    duration_s: float
    sample_rate: int
    began: datetime | None
    events: list[Event]
    """By start."""

    def time_of(self, event: Event) -> datetime | None:
        return self.began and self.began + timedelta(seconds=event.start)


@dataclass(frozen=True)
class Finder:
    options: DetectOptions
    mirror: Mirror
    alone: bool
    scores: Path | None = None
    clips: Path | None = None
    shows_progress: bool = False

    def __call__(self, classifier: Classifier, recording: Recording) -> Found:
        assert recording.path is not None
        parts = self._scan(classifier, recording)
        if self.shows_progress:
            parts = progress(parts, "Detecting", None)
        events = sorted((e for part in parts for e in part), key=lambda e: (e.start, e.label))
        if self.clips is not None and events:
            self._cut_out(recording.path, events, self.clips)
        began = start_time(recording.path)
        return Found(recording.name, recording.duration_s, recording.sample_rate, began, events)

    def _scan(self, classifier: Classifier, recording: Recording) -> Iterator[list[Event]]:
        detector, done = Detector(classifier.engine, self.options), 0
        with ExitStack() as stack:
            if self.scores is not None:
                path = self.mirror.output(self.scores, Path(recording.name), ".scores.csv")
                table = stack.enter_context(text_file(path))
                write_rows(table, [("start", "end", *classifier.labels)])
            for events in classifier.scan(recording, detector, self.options.channel, self.alone):
                if self.scores is not None:
                    edge_s, rows = detector.track.edge_s, detector.scores.round(4).tolist()
                    steps = enumerate(rows, done)
                    write_rows(table, ((edge_s(n), edge_s(n + 1), *row) for n, row in steps))
                    done += len(rows)
                yield events

    def _cut_out(self, file: Path, events: Sequence[Event], folder: Path) -> None:
        with open_recording(file) as recording:
            rate = recording.sample_rate
            times = [(e.start, min(e.end, e.start + _LONGEST_CLIP_S)) for e in events]
            spans = [
                (max(round((a - _MARGIN_S) * rate), 0), round((b + _MARGIN_S) * rate))
                for a, b in times
            ]
            for event, blocks in zip(events, cut(recording, spans), strict=True):
                path = self.mirror.output(
                    folder / safe_name(event.label), file, f".{event.start:.3f}s.wav"
                )
                with (
                    whole_file(path) as scratch,
                    soundfile.SoundFile(
                        scratch, "w", rate, recording.channels, "FLOAT", format="WAV"
                    ) as clip,
                ):
                    for block in blocks:
                        clip.write(block)
