"""Detection over a folder, in a background thread."""

import hashlib
import os
import threading
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from earmark.audio.find import audio_files
from earmark.errors import EarmarkError, UsageError, first_line
from earmark.files import cache_folder
from earmark.inference.classifier import Classifier
from earmark.inference.detector import DetectOptions
from earmark.inference.model_info import UNKNOWN
from earmark.inference.recording_events import RecordingEvents
from earmark.messages import log, printable
from earmark.outputs.journal import Journal, model_facts
from earmark.surveys.detections import (
    EVENT,
    Detections,
    DetectionSource,
    Events,
    event_array,
    model_id,
)
from earmark.workflows.detect import DetectionTask, detect_resumably

MAX_FAILURES_SHOWN = 20


def cause_of(error: Exception) -> str:
    """Return one line for the page on an error that ended a background thread."""
    cause, is_known = first_line(error), isinstance(error, EarmarkError | OSError)
    return printable(cause if is_known else f"{type(error).__name__}: {cause}")


class FolderSearch:
    """Finds the events of a folder's recordings. Its results are cached for the next server.

    Args:
        classifier: The model that detects.
        folder: The recordings.
        options: How to detect.

    Attributes:
        folder: The folder's absolute path.
        files: The absolute path of each recording.
        searched: How many of them are done, or have failed.
        failures: Why recordings were left out.
        state: Whether the search is going on, has come to its end, or was stopped by an error.
        error: That error.

    Raises:
        EarmarkError: The folder does not exist, or holds no audio.
    """

    def __init__(self, classifier: Classifier, folder: Path, options: DetectOptions) -> None:
        if not folder.is_dir():
            raise UsageError(f"{folder}: no such folder.")
        self.classifier, self.options = classifier, options
        self.folder, self._real_folder = Path(os.path.abspath(folder)), folder.resolve()
        self.files, self.failures, self.searched = list[Path](), list[str](), 0
        self.state: Literal["searching", "finished", "failed"] = "searching"
        self.error = ""
        for path in audio_files(self.folder, self._fail):
            if self.is_inside(path):
                self.files.append(path)
            else:
                self._fail(EarmarkError(f"{path}: a link that leads out of the folder."))
        if not self.files:
            raise EarmarkError(f"{folder}: holds no audio files.")
        self._labels = list(dict.fromkeys([*classifier.labels, UNKNOWN]))
        trained_on = model_facts(classifier)["trained_on"]
        self._source = DetectionSource(model_id(classifier.digest), trained_on, options.channel)
        self._found: list[tuple[RecordingEvents, Events]] = []
        self._stop = threading.Event()

    @property
    def recordings_found(self) -> int:
        """How many recordings `detections` would hold now."""
        return len(self._found)

    def start(self, lock_name: Path) -> None:
        """Begin. `lock_name` is a file that this server has locked, which covers the cache too."""
        threading.Thread(target=self._run, args=(lock_name,), daemon=True).start()

    def stop(self) -> None:
        """End the search after its current recording."""
        self._stop.set()

    def detections(self) -> Detections:
        """Return what has been found so far."""
        found = self._found[:]
        events = np.concatenate([np.zeros(0, EVENT), *(events for _, events in found)])
        has_unknown = (events["label"] == len(self.classifier.labels)).any()
        labels = self._labels if has_unknown else self.classifier.labels
        return Detections([one for one, _ in found], [self.folder], labels, events, self._source)

    def is_inside(self, path: Path) -> bool:
        """Return whether a path stays in the folder when its links are followed."""
        return self._real_folder in path.resolve().parents

    def _run(self, lock_name: Path) -> None:
        try:
            self._search(lock_name)
        # Whatever ends this thread, the page must not take the search for finished.
        except Exception as error:
            self.error = cause_of(error)
            log.error(f"The search has stopped. {self.error}")
        self.state = "failed" if self.error else "finished"

    def _search(self, lock_name: Path) -> None:
        job = repr((self.classifier.digest, self.options, self._real_folder, lock_name))
        cache_folder().mkdir(parents=True, exist_ok=True)
        key = hashlib.sha256(job.encode(errors="replace")).hexdigest()
        journal, task = Journal(cache_folder() / f"{key}.journal", {}), DetectionTask(self.options)
        numbers = {label: number for number, label in enumerate(self._labels)}
        for result in detect_resumably(self.classifier, task, self.files, journal):
            if isinstance(result, EarmarkError):
                self._fail(result)
            else:
                events = event_array(len(self._found), result.events, numbers)
                self._found.append((replace(result, events=[]), events))
            self.searched += 1
            if self._stop.is_set():
                return

    def _fail(self, error: Exception) -> None:
        log.error(error)
        self.failures.append(printable(str(error)))
