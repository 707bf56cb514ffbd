"""What a job has finished, one line for each recording, so that it can go on after a kill."""

import json
import os
from collections.abc import Mapping
from dataclasses import astuple
from datetime import datetime
from pathlib import Path
from typing import Any

from earmark.files import text_file
from earmark.inference.detector import Event
from earmark.workflows.batch.finding import Found


class Journal:
    def __init__(self, path: Path) -> None:
        self._path, self._size = path, 0
        self._places: dict[str, tuple[int, list[int]]] = {}
        self.job: dict[str, Any] | None = None
        """The model and the options that its lines are for."""
        self.finished_as: str | None = None
        """If the job came to its end, the digest of its output."""
        if path.exists():
            self._read()

    def _read(self) -> None:
        with self._path.open("rb") as file:
            for line in file:
                try:
                    # A kill or a full disk leaves a last line without its end.
                    entry = json.loads(line[: line.index(b"\n")])
                except ValueError:
                    return
                self.job, self.finished_as = entry.get("job", self.job), entry.get("finished")
                if "file" in entry:
                    self._places[entry["file"]] = self._size, entry["stamp"]
                self._size += len(line)

    def start(self, job: Mapping[str, Any]) -> None:
        with text_file(self._path) as file:
            print(json.dumps({"job": job}), file=file)
        self._places, self._size = {}, self._path.stat().st_size

    def resume(self) -> None:
        os.truncate(self._path, self._size)
        self._append({"resumed": True})

    def finish(self, digest: str) -> None:
        self._append({"finished": digest})

    def knows(self, file: Path) -> bool:
        return os.path.abspath(file) in self._places

    def has_done(self, file: Path) -> bool:
        """As the file is now: one that has grown or been replaced is read again."""
        return self.knows(file) and self._places[os.path.abspath(file)][1] == stamp_of(file)

    def add(self, found: Found, stamp: list[int]) -> None:
        began = found.began and found.began.isoformat()
        result = [found.duration_s, found.sample_rate, began, list(map(astuple, found.events))]
        self._append({"file": os.path.abspath(found.path), "stamp": stamp, "found": result})

    def found(self, file: Path) -> Found:
        with self._path.open("rb") as journal:
            journal.seek(self._places[os.path.abspath(file)][0])
            duration_s, rate, began, events = json.loads(journal.readline())["found"]
        began = began and datetime.fromisoformat(began)
        return Found(str(file), duration_s, rate, began, [Event(*event) for event in events])

    def _append(self, entry: Mapping[str, Any]) -> None:
        with self._path.open("ab") as file:
            file.write(json.dumps(entry).encode() + b"\n")


def stamp_of(file: Path) -> list[int]:
    try:
        status = file.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]
