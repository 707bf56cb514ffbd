"""Detection over a folder, in a background thread."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from earmark.audio.find import audio_files
from earmark.errors import EarmarkError, UsageError
from earmark.files import cache_folder
from earmark.inference.classifier import Classifier
from earmark.inference.detector import DetectOptions
from earmark.inference.model_info import UNKNOWN
from earmark.inference.recording_events import RecordingEvents
from earmark.outputs.journal import Journal, model_facts
from earmark.server.folder_job import FolderJob
from earmark.surveys.detections import (
    EVENT,
    Detections,
    DetectionSource,
    Events,
    event_array,
    model_id,
)
from earmark.workflows.detect import DetectionTask, detect_resumably


class FolderDetection(FolderJob):
    """Finds the events of a folder's recordings. Its results are cached for the next server.

    Args:
        classifier: The model that detects.
        folder: The recordings.
        options: How to detect.

    Attributes:
        folder: The folder's absolute path.
        files: The absolute path of each recording.

    Raises:
        EarmarkError: The folder does not exist, or holds no audio.
    """

    def __init__(self, classifier: Classifier, folder: Path, options: DetectOptions) -> None:
        if not folder.is_dir():
            raise UsageError(f"{folder}: no such folder.")
        super().__init__([])
        self.classifier, self.options = classifier, options
        self.folder, self._real_folder = Path(os.path.abspath(folder)), folder.resolve()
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

    @property
    def recordings_found(self) -> int:
        """How many recordings `detections` would hold now."""
        return len(self._found)

    def start(self, lock_name: Path) -> None:
        """Begin. `lock_name` is a file that this server has locked, which covers the cache too."""
        self._start("Detection", lambda: self._detect(lock_name))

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

    def _detect(self, lock_name: Path) -> None:
        job = repr((self.classifier.digest, self.options, self._real_folder, lock_name))
        cache_folder().mkdir(parents=True, exist_ok=True)
        key = hashlib.sha256(job.encode(errors="replace")).hexdigest()
        journal, task = Journal(cache_folder() / f"{key}.journal", {}), DetectionTask(self.options)
        numbers = {label: number for number, label in enumerate(self._labels)}
        for result in detect_resumably(self.classifier, task, self.files, journal):
            if not isinstance(result, EarmarkError):
                events = event_array(len(self._found), result.events, numbers)
                self._found.append((replace(result, events=[]), events))
            self._count(result)
