"""The folder that a run leaves behind."""

import io
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from earmark.data.corpus import Corpus
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike, whole_file
from earmark.inference.classifier import MODEL_FILE
from earmark.inference.contract import FORMAT_VERSION
from earmark.report import study_text, text
from earmark.tables.write import write_rows
from earmark.training import team
from earmark.workflows.job import note_job

METRICS, PREDICTIONS, SETTINGS = "metrics.json", "predictions.csv", "settings.json"
WEIGHTS, REPORT = "weights.safetensors", "report.html"
_OWN = (METRICS, MODEL_FILE, PREDICTIONS, SETTINGS, WEIGHTS, REPORT)
_UNFINISHED, _MOVING = ".unfinished", "moving"


@dataclass(frozen=True)
class Run:
    """The result of a job that scores. Printing it gives the per-class table."""

    folder: Path | None
    metrics: dict[str, Any]
    """What `metrics.json` holds."""

    @property
    def accuracy(self) -> float | None:
        """`None` where no independent score exists, and for a study, which has many."""
        return self.metrics.get("accuracy")

    def __fspath__(self) -> str:
        if self.folder is None:
            raise UsageError("This result was not saved to a folder.")
        return str(self.folder)

    def __str__(self) -> str:
        if "study" in self.metrics:
            return study_text.markdown(self.metrics)
        return text.metrics_text(self.metrics)

    def __repr__(self) -> str:
        return f"Run(folder={self.folder!r}, accuracy={self.accuracy})"


class RunFolder:
    """Checked before any work is done, and written only when all of it is."""

    def __init__(self, path: PathLike, overwrite: bool) -> None:
        self.path, self._overwrite = Path(path), overwrite
        self.unfinished = self.path / _UNFINISHED
        """For finished folds, from which an interrupted run goes on."""
        team.join()
        if team.is_writer():
            self._check()

    def _check(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file. Give a folder for the run.")
        taken = [name for name in _OWN if (self.path / name).exists()]
        was_moving_in = (self.unfinished / _MOVING).exists()
        if taken and not (self._overwrite or was_moving_in):
            raise UsageError(
                f"{self.path} already holds {taken[0]}. Choose another folder, or add --overwrite."
            )

    def begin(self, corpus: Corpus, settings: Mapping[str, Any]) -> None:
        """Fail now, and not after training, if the folder cannot be written."""
        if team.is_writer():
            self._reserve()
            note_job(self.unfinished, corpus, settings)

    def _reserve(self) -> None:
        try:
            self.unfinished.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise EarmarkError(f"{self.path}: cannot be written ({error.strerror}).") from error

    def write(self, metrics: dict[str, Any], files: Mapping[str, bytes]) -> Run:
        metrics = {"format_version": FORMAT_VERSION, **metrics}
        files = {**files, METRICS: json_bytes(metrics)}
        run = Run(self.path, json.loads(files[METRICS]))
        if not team.is_writer():
            return run
        self._reserve()
        # Everything is on the disk before anything of an earlier run is touched.
        for name, content in files.items():
            with whole_file(self.unfinished / name) as scratch:
                scratch.write_bytes(content)
        self._check()
        # The metrics go first and come back last, so they never stand beside another run's model.
        (self.unfinished / _MOVING).touch()
        for name in (METRICS, *set(_OWN) - files.keys()):
            (self.path / name).unlink(missing_ok=True)
        for name in files:
            (self.unfinished / name).replace(self.path / name)
        shutil.rmtree(self.unfinished, ignore_errors=True)
        return run


def json_bytes(content: object) -> bytes:
    written = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    return written.encode(errors="backslashreplace")


def csv_bytes(rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> bytes:
    file = io.StringIO()
    names = list(rows[0]) if rows else columns
    write_rows(file, [names, *(list(row.values()) for row in rows)])
    return file.getvalue().encode(errors="backslashreplace")
