"""A folder's detections, found in the background, and what has been decided about them."""

import hashlib
import threading
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from earmark.audio.find import audio_files
from earmark.errors import EarmarkError, UsageError
from earmark.files import cache_folder
from earmark.inference.classifier import Classifier
from earmark.inference.detector import DetectOptions, Event
from earmark.inference.model_info import UNKNOWN
from earmark.inference.recording_events import RecordingEvents
from earmark.messages import log, printable
from earmark.outputs.journal import Journal
from earmark.outputs.owner import OutputConflict, OutputOwner
from earmark.server.decisions import Decisions, Detection, Verdict
from earmark.workflows.detect import DetectionTask, detect_resumably

_SURROUNDINGS_S = 15.0  # The most audio on either side of a detection that is recorded as clear.


class Review:
    """Searches a folder in a background thread, and takes decisions on what it finds.

    Args:
        classifier: The model that detects.
        folder: The recordings.
        table: The file for the decisions, which is locked until `stop`.
        options: How to detect.
    """

    def __init__(
        self, classifier: Classifier, folder: Path, table: Path, options: DetectOptions
    ) -> None:
        if not folder.is_dir():
            raise UsageError(f"{folder}: no such folder.")
        self._classifier, self._folder, self._options = classifier, folder, options
        self._root, self._failures = folder.resolve(), list[str]()
        files = [path for path in audio_files(folder, self._fail) if self._is_inside(path)]
        if not files:
            raise EarmarkError(f"{folder}: holds no audio files.")
        self._owner = OutputOwner([classifier.name, *files])
        self.decisions = Decisions(table, options.channel, self._owner)
        self._files = {self.decisions.name_of(path): path for path in files}
        self._results: dict[str, RecordingEvents] = {}
        self._events: dict[Detection, Event] = {}
        self._searched, self._stop = 0, threading.Event()
        self._worker = threading.Thread(target=self._search, daemon=True)

    def start(self) -> None:
        """Begin the search."""
        self._worker.start()

    def stop(self) -> None:
        """End the search after its current recording, and unlock the table."""
        self._stop.set()
        self._owner.close()

    def file(self, name: str) -> Path:
        """Return the recording that the table calls `name`."""
        if name not in self._files or not self._is_inside(self._files[name]):
            raise UsageError("There is no such recording.")
        return self._files[name]

    def page(self, label: str | None, least_first: bool, skip: int, size: int) -> dict[str, Any]:
        """Return the next `size` detections that nobody has decided on, and the progress."""
        is_searching, decided = self._worker.is_alive(), self.decisions.decided()
        waiting = [detection for detection in list(self._events) if detection not in decided]
        chosen = [detection for detection in waiting if label in (None, detection.label)]
        chosen.sort(key=lambda one: self._events[one].confidence, reverse=not least_first)
        return {
            "detections": [self._shown(detection) for detection in chosen[skip : skip + size]],
            "waiting": Counter(detection.label for detection in waiting),
            "decided": len(decided),
            "searching": is_searching,
            "recordings": [self._searched, len(self._files)],
            "failures": self._failures[:20],
            "table": printable(str(self.decisions.path)),
        }

    def decide(self, detection: Detection, verdict: Verdict, label: str | None) -> None:
        """Save a decision. `label` is the right class, for `relabel`."""
        if detection not in self._events:
            raise OutputConflict("This server has not found that detection, so nothing was saved.")
        label = " ".join((label or "").split())
        if verdict == "relabel" and not (label and label.isprintable()):
            raise UsageError("Relabelling needs a class.")
        label = label if verdict == "relabel" else "background"
        verdict = _stored_verdict(detection, verdict)
        self.decisions.decide(detection, verdict, label, self._clear_s(detection))

    def undo(self, detection: Detection, verdict: Verdict) -> None:
        """Take back a decision, unless it has been changed since."""
        self.decisions.undo(detection, _stored_verdict(detection, verdict))

    def _clear_s(self, detection: Detection) -> tuple[float, ...]:
        """The stretch around a detection that has no other, even at the model's thresholds."""
        event, result = self._events[detection], self._results[detection.path]
        info, others = self._classifier.info, [one for one in result.events if one is not event]
        ends = (other.end for other in others if other.start < event.end)
        starts = (other.start for other in others if other.start >= event.end)
        start = max(0.0, event.start - _SURROUNDINGS_S, *ends)
        end = min(result.duration_s, event.end + _SURROUNDINGS_S, *starts)
        if self._options.is_timeline(info) or start > event.start:
            return ()
        is_stricter = (self._options.thresholds(info) > DetectOptions().thresholds(info)).any()
        return () if is_stricter else (round(start, 6), round(end, 6))

    def _shown(self, detection: Detection) -> dict[str, Any]:
        path = printable(self._files[detection.path].relative_to(self._folder).as_posix())
        return {"recording": detection.path, "path": path, **asdict(self._events[detection])}

    def _is_inside(self, path: Path) -> bool:
        """A link may lead out of the folder."""
        return self._root in path.resolve().parents

    def _search(self) -> None:
        # With the table in its name, the table's lock covers the journal too.
        job = repr((self._classifier.digest, self._options, self._root, self.decisions.path))
        task = DetectionTask(self._options)
        try:
            cache_folder().mkdir(parents=True, exist_ok=True)
            key = hashlib.sha256(job.encode(errors="replace")).hexdigest()
            journal = Journal(cache_folder() / f"{key}.journal", {})
            results = detect_resumably(self._classifier, task, list(self._files.values()), journal)
            for name, result in zip(self._files, results, strict=True):
                if isinstance(result, EarmarkError):
                    self._fail(result)
                else:
                    self._results[name] = result
                    for event in result.events:
                        self._events[Detection(name, event.start, event.end, event.label)] = event
                self._searched += 1
                if self._stop.is_set():
                    return
        except (OSError, EarmarkError) as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        log.error(error)
        self._failures.append(printable(str(error)))


def _stored_verdict(detection: Detection, verdict: Verdict) -> Verdict:
    """`unknown` is not a class, so accepting or rejecting it labels the sound as background."""
    return "relabel" if detection.label == UNKNOWN else verdict
