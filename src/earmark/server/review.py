"""A folder's detections, and what has been decided about them."""

import difflib
import threading
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from earmark.datasets.labels import spelling_key
from earmark.errors import EarmarkError, UsageError
from earmark.inference.classifier import Classifier
from earmark.inference.detector import DetectOptions
from earmark.inference.model_info import UNKNOWN
from earmark.messages import printable
from earmark.outputs.owner import OutputConflict, OutputOwner
from earmark.server.decisions import Decisions, Detection, Verdict
from earmark.server.folder_detection import FolderDetection
from earmark.server.playback import shown_top_hz
from earmark.surveys.decisions import BACKGROUND, Decision, RecordingDecisions, is_class
from earmark.surveys.detections import Detections
from earmark.surveys.recording_names import RecordingNames
from earmark.surveys.sampling import SAMPLE_SIZE, Indices, StratifiedSample
from earmark.surveys.verdicts import Verdicts, apply_decisions

Order = Literal["sample", "least", "most"]
_SURROUNDINGS_S = 15.0  # The most audio on either side of a detection that is recorded as clear.
_SORTING_SHARE = 0.1  # At most this share of the time goes to sorting the events for the page.


class NewClassError(UsageError):
    """A label is none of the known classes, so it may be mistyped."""


@dataclass(frozen=True)
class _SortedEvents:
    """The events that were found by some time, in the orders in which they are asked about."""

    detections: Detections
    names: RecordingNames
    sample: StratifiedSample
    by_confidence: Indices


class Review:
    """Detects events in a folder in a background thread, and takes decisions on what it finds.

    Args:
        classifier: The model that detects.
        folder: The recordings.
        table: The file for the decisions, which is locked until `stop`.
        options: How to detect.
        encoding: The table's code page, if it is not Unicode.
    """

    def __init__(
        self,
        classifier: Classifier,
        folder: Path,
        table: Path,
        options: DetectOptions,
        encoding: str | None = None,
    ) -> None:
        self.job = FolderDetection(classifier, folder, options)
        self._owner = OutputOwner([classifier.name, *self.job.files])
        self.decisions = Decisions(table, options.channel, self._owner, encoding)
        self._files = {self.decisions.name_of(path): path for path in self.job.files}
        self._lock, self._next_sorting = threading.RLock(), 0.0
        self._sorted = self._sort_events()
        self._applied: tuple[_SortedEvents, list[Decision], Verdicts] | None = None

    def start(self) -> None:
        """Begin to detect."""
        self.job.start(self.decisions.path)

    def stop(self) -> None:
        """Stop detecting after its current recording, and unlock the table."""
        self.job.stop()
        self._owner.close()

    @property
    def names(self) -> Iterable[str]:
        """The recordings, as the table names them."""
        return self._files.keys()

    def file(self, name: str) -> Path:
        """Return the recording that the table calls `name`, or raise `EarmarkError`."""
        if name not in self._files or not self.job.is_inside(self._files[name]):
            raise UsageError("There is no such recording.")
        if not self._files[name].is_file():
            raise EarmarkError(f"{name} can no longer be found. Is its drive still connected?")
        return self._files[name]

    def current(self) -> Verdicts:
        """Return the events so far, and what the table says about them as it is now."""
        with self._lock:
            is_behind = len(self._sorted.detections.recordings) < self.job.recordings_found
            is_due = self.job.state != "running" or time.monotonic() >= self._next_sorting
            if is_behind and is_due:
                self._sorted = self._sort_events()
            found, rows = self._sorted, self.decisions.current()
            if not (self._applied and self._applied[0] is found and self._applied[1] is rows):
                self._applied = found, rows, apply_decisions(found.detections, rows, found.names)
            return self._applied[2]

    def page(
        self, label: str | None, order: Order, size: int, sample_size: int = SAMPLE_SIZE
    ) -> dict[str, Any]:
        """Return the next detections that no decision settles, and the progress.

        Args:
            label: The one class to list, if any.
            order: By confidence, `least` or `most` first, or only the validation `sample`.
            size: How many to list.
            sample_size: How many decisions each class is to have, for `sample`.
        """
        with self._lock:
            progress, verdicts = self.job.progress(), self.current()
            detections = verdicts.detections
            waiting = self._sorted.by_confidence[:: -1 if order == "most" else 1]
            if order == "sample":
                waiting = self._sorted.sample.remaining(verdicts, sample_size)
        chosen = waiting = waiting[~verdicts.decided[waiting]]
        classes, labels = detections.events["label"][waiting], list(detections.labels)
        if label is not None:
            chosen = waiting[classes == (labels.index(label) if label in labels else -1)]
        is_whole = not (progress["searching"] or progress["error"])
        absent = {one.path for one in verdicts.unmatched if is_whole}
        return {
            **progress,
            "detections": [self._shown(detections, index) for index in chosen[:size].tolist()],
            "waiting": {
                labels[n]: number
                for n, number in enumerate(np.bincount(classes).tolist())
                if number
            },
            "decided": int(verdicts.decided.sum()),
            "classes": self._classes(),
            "absent": [len(absent), sorted(map(printable, absent))[:3]],
            "table": printable(str(self.decisions.path)),
        }

    def decide(
        self, detection: Detection, verdict: Verdict, label: str | None, is_new: bool = False
    ) -> None:
        """Save a decision.

        Args:
            detection: What was decided on.
            verdict: The decision.
            label: The right class, for `relabel`.
            is_new: Whether that class may be one that neither the model nor the table has.

        Raises:
            OutputConflict: An earlier decision settles the detection, or contradicts this one.
            NewClassError: The class is unknown.
            EarmarkError: The recording has gone, so nobody can have heard it.
        """
        with self._lock:
            verdicts = self.current()
            detections = verdicts.detections
            index, heard = self._position(detection), detection.label * (verdict == "accept")
            self.file(detection.path)
            if verdict == "relabel":
                heard = self._spelled(label or "", is_new)
            elif detection.label == UNKNOWN:  # Either answer then says that it is of no class.
                heard = BACKGROUND
            earlier = verdicts.decisions.get(int(detections.events["recording"][index]))
            earlier = earlier or RecordingDecisions([])
            _check_agrees(earlier, detection, heard)
            self.decisions.decide(
                detection,
                _stored_verdict(detection, verdict),
                heard,
                self._clear_s(detections, index, earlier),
                detections.source.model,
            )

    def undo(self, detection: Detection, verdict: Verdict) -> None:
        """Take back a decision, unless it has been changed since."""
        with self._lock:
            self.decisions.undo(detection, _stored_verdict(detection, verdict))

    def _sort_events(self) -> _SortedEvents:
        started, detections = time.monotonic(), self.job.detections()
        names = RecordingNames([one.path for one in detections.recordings], detections.roots)
        by_confidence = np.argsort(detections.events["confidence"], kind="stable")
        found = _SortedEvents(detections, names, StratifiedSample(detections), by_confidence)
        self._next_sorting = started + (time.monotonic() - started) / _SORTING_SHARE
        return found

    def _position(self, detection: Detection) -> int:
        detections, file = self._sorted.detections, self._files.get(detection.path)
        if file and (number := self._sorted.names.find(str(file), file.parent)) is not None:
            span = detections.span_of(number)
            for offset in np.flatnonzero(detections.events["start"][span] == detection.start):
                event = detections.event(index := span.start + int(offset))
                if (event.end, event.label) == (detection.end, detection.label):
                    return index
        raise OutputConflict("This server has not found that detection, so nothing was saved.")

    def _classes(self) -> list[str]:
        """The model's, and those that the table adds."""
        heard = {one.heard for one in self.decisions.current()}
        names = [*self.job.classifier.labels, *sorted(filter(is_class, heard)), BACKGROUND]
        return list({spelling_key(name): name for name in reversed(names)}.values())[::-1]

    def _spelled(self, label: str, is_new: bool) -> str:
        label = " ".join(label.split())
        known = {spelling_key(name): name for name in self._classes()}
        if spelling_key(label) in known:
            return known[spelling_key(label)]
        if not is_class_name(label):
            raise UsageError("Relabelling needs a class, or 'background'. If unsure, skip it.")
        if not is_new:
            close = difflib.get_close_matches(spelling_key(label), known, 1)
            hint = f" Did you mean '{known[close[0]]}'?" if close else ""
            raise NewClassError(f"There is no class '{label}'.{hint}")
        return label

    def _clear_s(
        self, detections: Detections, index: int, earlier: RecordingDecisions
    ) -> tuple[float, ...]:
        """The stretch around a detection with no other, and no sound that a review has named."""
        event, number = detections.event(index), detections.events["recording"][index]
        span, options = detections.span_of(number), self.job.options
        others = np.delete(detections.events[span], index - span.start)
        named = [one for one in earlier.decisions if is_class(one.heard)]
        starts = np.append(others["start"], [one.start for one in named])
        ends = np.append(others["end"], [one.end for one in named])
        start = ends[starts < event.end].max(initial=max(0.0, event.start - _SURROUNDINGS_S))
        limit = min(detections.recordings[number].duration_s, event.end + _SURROUNDINGS_S)
        end, info = starts[starts >= event.end].min(initial=limit), self.job.classifier.info
        if options.is_timeline(info) or start > event.start:
            return ()
        # Events that a stricter threshold hides are no background.
        is_stricter = (options.thresholds(info) > DetectOptions().thresholds(info)).any()
        return () if is_stricter else (round(float(start), 6), round(float(end), 6))

    def _shown(self, detections: Detections, index: int) -> dict[str, Any]:
        recording = detections.recordings[detections.events["recording"][index]]
        file = Path(recording.path)
        return {
            "recording": self.decisions.name_of(file),
            "path": printable(file.relative_to(self.job.folder).as_posix()),
            "duration": recording.duration_s,
            "top_hz": shown_top_hz(self.job.classifier.info, recording.sample_rate),
            **asdict(detections.event(index)),
        }


def is_class_name(label: str) -> bool:
    """Return whether a table can hold `label` as a class, and not as a negative or a doubt."""
    return is_class(label) and label.isprintable() and label[0] != "-" and label[-1] != "?"


def _check_agrees(earlier: RecordingDecisions, detection: Detection, heard: str) -> None:
    """Raise `OutputConflict` unless a decision that names `heard`, or nothing, may be added."""
    if settled := earlier.about(*detection[1:]):
        said = settled.heard or f"not {settled.not_heard}"
        raise OutputConflict(f"This was decided elsewhere, as '{said}'. That stands.")
    if heard and (other := earlier.contradiction(detection.start, detection.end, heard)):
        said = other.heard or f"not {other.not_heard}"
        raise OutputConflict(
            f"Line {other.row.line} of the table says that this sound is '{said}', so nothing was "
            "saved. Change that line first, or reject this detection."
        )


def _stored_verdict(detection: Detection, verdict: Verdict) -> Verdict:
    """`unknown` is not a class, so accepting or rejecting it labels the sound as background."""
    return "relabel" if detection.label == UNKNOWN else verdict
