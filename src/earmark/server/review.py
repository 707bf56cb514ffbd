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
from earmark.inference.contract import UNKNOWN
from earmark.inference.detector import DetectOptions, Event
from earmark.messages import log, printable
from earmark.server.decisions import Decisions, Verdict, key_of
from earmark.workflows.batch.detect import resumed
from earmark.workflows.batch.finding import Finder
from earmark.workflows.batch.journal import Journal
from earmark.workflows.batch.tree import Mirror

_SURROUNDINGS_S = 15.0


class Review:
    def __init__(
        self, classifier: Classifier, folder: Path, table: Path, options: DetectOptions
    ) -> None:
        if not folder.is_dir():
            raise UsageError(f"{folder}: no such folder.")
        self._classifier, self._folder, self._options = classifier, folder, options
        self._root, self.decisions = folder.resolve(), Decisions(table, options.channel)
        self._files = [path for path in audio_files(folder) if self._is_inside(path)]
        if not self._files:
            raise EarmarkError(f"{folder}: holds no audio files.")
        self._names = [self.decisions.name_of(path) for path in self._files]
        self._found: list[tuple[int, Event]] = []
        self._durations_s: dict[int, float] = {}
        self._done, self._failures = 0, list[str]()
        self._stop, self._worker = (
            threading.Event(),
            threading.Thread(target=self._search, daemon=True),
        )

    def start(self) -> None:
        self._worker.start()

    def stop(self) -> None:
        self._stop.set()

    def file(self, number: int) -> Path:
        if not 0 <= number < len(self._files) or not self._is_inside(self._files[number]):
            raise UsageError("There is no such recording.")
        return self._files[number]

    def page(self, label: str | None, least_first: bool, skip: int, size: int) -> dict[str, Any]:
        """The next detections that nobody has decided on."""
        is_searching, decided = self._worker.is_alive(), self.decisions.all()
        found = self._found[:]
        waiting = [
            n for n, (file, e) in enumerate(found) if key_of(self._names[file], e) not in decided
        ]
        chosen = [n for n in waiting if label in (None, found[n][1].label)]
        chosen.sort(key=lambda n: found[n][1].confidence, reverse=not least_first)
        return {
            "detections": [self._shown(number) for number in chosen[skip : skip + size]],
            "waiting": Counter(found[number][1].label for number in waiting),
            "decided": len(decided),
            "searching": is_searching,
            "recordings": [self._done, len(self._files)],
            "failures": self._failures[:20],
            "table": printable(str(self.decisions.path)),
        }

    def decide(self, number: int, verdict: Verdict, label: str | None) -> None:
        if not 0 <= number < len(self._found):
            raise UsageError("There is no such detection.")
        file, event = self._found[number]
        label = " ".join((label or "").split())
        if verdict == "relabel" and not (label and label.isprintable()):
            raise UsageError("Relabelling needs a class.")
        if event.label == UNKNOWN and verdict != "relabel":
            verdict, label = "relabel", "background"
        self.decisions.decide(self._names[file], event, verdict, label, self._clear_s(number))

    def _clear_s(self, number: int) -> tuple[float, ...]:
        """The stretch around a detection that has no other, even at the model's thresholds."""
        (file, event), info = self._found[number], self._classifier.info
        others = [e for n, (own, e) in enumerate(self._found) if own == file and n != number]
        ends = (other.end for other in others if other.start < event.end)
        starts = (other.start for other in others if other.start >= event.end)
        start = max(0.0, event.start - _SURROUNDINGS_S, *ends)
        end = min(self._durations_s[file], event.end + _SURROUNDINGS_S, *starts)
        is_stricter = (self._options.thresholds(info) > DetectOptions().thresholds(info)).any()
        if start > event.start or is_stricter or self._options.is_timeline(info):
            return ()
        return round(start, 6), round(end, 6)

    def undo(self) -> dict[str, Any] | None:
        key = self.decisions.undo()
        undone = (
            n for n, (file, e) in enumerate(self._found) if key_of(self._names[file], e) == key
        )
        return next(map(self._shown, undone), None)

    def _shown(self, number: int) -> dict[str, Any]:
        file, event = self._found[number]
        path = printable(self._files[file].relative_to(self._folder).as_posix())
        return {"id": number, "recording": file, "path": path, **asdict(event)}

    def _is_inside(self, path: Path) -> bool:
        """A link may lead out of the folder."""
        return self._root in path.resolve().parents

    def _search(self) -> None:
        job = repr((self._classifier.digest, self._options, self._root)).encode()
        finder = Finder(self._options, Mirror([self._folder]), alone=len(self._files) == 1)
        try:
            journal = Journal(cache_folder() / f"{hashlib.sha256(job).hexdigest()}.journal")
            journal.resume() if journal.job is not None else journal.start({})
            for number, result in enumerate(
                resumed(self._classifier, finder, self._files, journal)
            ):
                if isinstance(result, EarmarkError):
                    self._fail(result)
                else:
                    self._durations_s[number] = result.duration_s
                    self._found += [(number, event) for event in result.events]
                self._done += 1
                if self._stop.is_set():
                    return
        except OSError as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        log.error(error)
        self._failures.append(printable(str(error)))
