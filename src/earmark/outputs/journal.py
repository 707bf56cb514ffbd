"""The results that a detection job has finished, so that it can go on after a kill."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import astuple
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from earmark.audio.editor_time import EditorTime
from earmark.inference.classifier import Classifier
from earmark.inference.detector import Event
from earmark.inference.recording_events import RecordingEvents
from earmark.outputs.manifest import AppendOnlyLog
from earmark.outputs.owner import writing_to

_SAMPLED_BYTES = 1 << 16  # Read at each of two places in a recording, for its digest.


class _Entry(NamedTuple):
    offset: int
    stamp: list[int]
    content: str | None


class Journal:
    """One line for each finished recording. It holds the results even if the recordings go.

    Another job's journal counts as empty, and is replaced only by this job's first result.

    Args:
        path: The journal's file.
        job: The model, inputs and options that the results depend on, as JSON values. With
            `None`, the journal is only read, whichever job it is for.
        model: Facts about the model that are stored for later readers, as JSON values.
    """

    def __init__(
        self, path: Path, job: Mapping[str, Any] | None, model: Mapping[str, Any] | None = None
    ) -> None:
        self._log, self._job, self._model = AppendOnlyLog(path), job, model or {}
        self.stored_model: Mapping[str, Any] = {}
        """The facts about the model that the file holds."""
        self.stored_folder = ""
        """The absolute path of the folder that the file was in when it was begun, if known."""
        self._entries: dict[str, _Entry] = {}
        self.stored_job: Mapping[str, Any] | None = None
        """The job that the file is for, if there is a file."""
        self.is_finished = False
        """Whether the last run of this job came to its end."""
        for offset, line in self._log.read():
            self.stored_job = line.get("job", self.stored_job)
            self.stored_model = line.get("model", self.stored_model)
            self.stored_folder = line.get("folder", self.stored_folder)
            if job is not None and self.stored_job != job:
                break
            self.is_finished = "finished" in line
            self._entries.pop(line.get("moved", ""), None)
            if "file" in line:
                self._entries[line["file"]] = _Entry(offset, line["stamp"], line.get("content"))

    @property
    def recordings(self) -> list[Path]:
        """The absolute paths of all recordings that have a result."""
        return list(map(Path, self._entries))

    def is_current(self, file: Path) -> bool:
        """Return whether there is a result for the file as it is now."""
        entry = self._entries.get(os.path.abspath(file))
        return entry is not None and entry.stamp == stamp_of(file)

    def result(self, file: Path) -> RecordingEvents:
        """Read the stored result for `file`, under that spelling of its path."""
        return self._read(self._entries[os.path.abspath(file)], str(file))

    def results(self) -> Iterator[RecordingEvents]:
        """Read every stored result, under the absolute path that its recording had then."""
        return (self._read(entry, file) for file, entry in self._entries.items())

    def _read(self, entry: _Entry, name: str) -> RecordingEvents:
        line = self._log.entry_at(entry.offset)
        duration_s, rate, began, events = line["found"]
        return RecordingEvents(
            name,
            duration_s,
            rate,
            began and datetime.fromisoformat(began),
            [Event(*event) for event in events],
            EditorTime(*line.get("editor_time", ())),
            line.get("bands_hz", ()),
        )

    def add(self, result: RecordingEvents, stamp: list[int]) -> None:
        """Store a result. `stamp` is the `stamp_of` its file from before the file was read."""
        file, began = os.path.abspath(result.path), result.began and result.began.isoformat()
        found = [result.duration_s, result.sample_rate, began, list(map(astuple, result.events))]
        line: dict[str, Any] = {
            "file": file,
            "stamp": stamp,
            "content": (content := _sampled_digest(file)),
        }
        line |= {"found": found, "editor_time": astuple(result.editor_time)}
        if result.bands_hz:
            line["bands_hz"] = result.bands_hz
        self._entries[file] = _Entry(self._append(line), stamp, content)

    def finish(self, present: Iterable[Path]) -> None:
        """Note the end of a run that was given the files `present`.

        A recording that is gone, and whose content is among those files, was only renamed. Its old
        result is dropped, so that it does not count twice.
        """
        if not self._entries:
            return
        here = set(map(os.path.abspath, present))
        contents = {entry.content for file, entry in self._entries.items() if file in here}
        for file, entry in list(self._entries.items()):
            if file not in here and entry.content and entry.content in contents:
                self._append({"moved": file})
                del self._entries[file]
        self._append({"finished": True})

    def _append(self, line: Mapping[str, Any]) -> int:
        with writing_to(self._log.path):
            if self.stored_job != self._job:
                self._log, self.stored_job = AppendOnlyLog(self._log.path), self._job
                folder = os.path.abspath(self._log.path.parent)
                self._log.append([{"job": self._job, "model": self._model, "folder": folder}])
            return self._log.append([line])


def model_facts(classifier: Classifier) -> dict[str, list[str]]:
    """Return a model's `labels` and, if it lies in its run folder, the data it was `trained_on`."""
    trained_on = []
    with suppress(OSError, ValueError, KeyError, TypeError):
        settings = Path(classifier.name).with_name("settings.json")
        trained_on = list(map(str, json.loads(settings.read_bytes())["data"]))
    return {"labels": list(classifier.labels), "trained_on": trained_on}


def stamp_of(file: Path) -> list[int]:
    """Return a file's size and modification time, or nothing if it is not there."""
    try:
        status = file.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]


def _sampled_digest(path: str) -> str | None:
    """Hash a file's size, start and middle, which is enough to recognise it after a rename."""
    try:
        with open(path, "rb") as file:
            start, size = file.read(_SAMPLED_BYTES), file.seek(0, 2)
            file.seek(size // 2)
            return hashlib.sha256(b"%d" % size + start + file.read(_SAMPLED_BYTES)).hexdigest()[:16]
    except OSError:
        return None
