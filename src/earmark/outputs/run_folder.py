"""The run folder, which holds a job's model, scores and report."""

import io
import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from earmark import distributed
from earmark.datasets.corpus import Corpus
from earmark.errors import UsageError
from earmark.files import PathLike
from earmark.inference.classifier import MODEL_FILE
from earmark.inference.model_info import FORMAT_VERSION
from earmark.outputs.owner import OutputOwner, StagedFile, staged_in, writing_to
from earmark.outputs.unfinished_run import note_job
from earmark.report import study_text, text
from earmark.tables.write import write_rows

METRICS, PREDICTIONS, SETTINGS = "metrics.json", "predictions.csv", "settings.json"
WEIGHTS, REPORT = "weights.safetensors", "report.html"
_RUN_FILES = (METRICS, MODEL_FILE, PREDICTIONS, SETTINGS, WEIGHTS, REPORT)
_UNFINISHED = ".unfinished"


@dataclass(frozen=True)
class Run:
    """The result of a job that scores. Printing it gives the per-class table.

    It can be passed wherever the path of its folder can.
    """

    folder: Path | None
    """Where the result was saved, or `None` if it was not."""
    metrics: dict[str, Any]
    """What `metrics.json` holds."""

    @property
    def accuracy(self) -> float | None:
        """From 0 to 1. `None` if no independent score exists, or for a study, which has many."""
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
    """A job's output folder: locked and checked before the work, and written only after it.

    Use it as a context manager.

    Args:
        path: The folder.
        overwrite: Whether an earlier run may be replaced.
        inputs: Files that the job reads, which are never replaced.
        saves_model: Whether the job makes a model. Otherwise a folder that holds one is refused.
    """

    def __init__(
        self, path: PathLike, overwrite: bool, inputs: Iterable[PathLike], saves_model: bool = False
    ) -> None:
        self.path, self._owner = Path(path), OutputOwner(inputs, overwrite)
        self.unfinished = self.path / _UNFINISHED
        """The folder of finished folds and checkpoints, from which an interrupted run resumes."""
        self._saves_model = saves_model

    def __enter__(self) -> Self:
        distributed.join()
        if not self._saves_model and (self.path / MODEL_FILE).exists():
            raise UsageError(f"{self.path} holds a model. Give these scores a folder of their own.")
        with ExitStack() as on_failure:
            on_failure.enter_context(self._owner)
            if distributed.is_rank_zero():
                self._owner.claim_folder(self.path, "run")
                self.reserve(_RUN_FILES)
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._owner.close()

    def reserve(self, names: Iterable[str]) -> None:
        """Raise `OutputConflict` before training if a file in `names` could not be replaced."""
        for name in names if distributed.is_rank_zero() else ():
            self._owner.check(self.path / name)

    def protect(self, corpus: Corpus) -> None:
        """Keep the label tables of `corpus` from being replaced."""
        self._owner.protect(corpus.dataset.tables)
        self.reserve(_RUN_FILES)

    def begin(self, corpus: Corpus, settings: Mapping[str, Any]) -> None:
        """Record `corpus` and `settings`, and warn of any change since an interrupted run."""
        self.protect(corpus)
        if distributed.is_rank_zero():
            with writing_to(self.path):
                note_job(self.unfinished, corpus, settings)

    def write(self, metrics: dict[str, Any], files: Mapping[str, bytes]) -> Run:
        """Save `metrics` and the other `files`, in place of all files of an earlier run."""
        metrics = {"format_version": FORMAT_VERSION, **metrics}
        # The metrics come last, so they never stand beside another run's model.
        files = {**files, METRICS: json_bytes(metrics)}
        if distributed.is_rank_zero():
            staged = [
                StagedFile(self.path / name, None) for name in _RUN_FILES if name not in files
            ]
            for name, content in files.items():
                staged.append(file := staged_in(self.path, self.path / name))
                assert file.scratch is not None
                with writing_to(file.target):
                    file.scratch.write_bytes(content)
            self._owner.commit(staged, last_is_marker=True)
            # From now on, not even the same command may replace the run unasked.
            self._owner.forget(self.path)
            shutil.rmtree(self.unfinished, ignore_errors=True)
        return Run(self.path, json.loads(files[METRICS]))


def json_bytes(content: object) -> bytes:
    """Encode `content` as indented JSON in UTF-8."""
    written = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    return written.encode(errors="backslashreplace")


def csv_bytes(rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> bytes:
    """Encode `rows` as CSV in UTF-8. The header is their keys, or `columns` if there are none."""
    file = io.StringIO()
    names = list(rows[0]) if rows else columns
    write_rows(file, [names, *(list(row.values()) for row in rows)])
    return file.getvalue().encode(errors="backslashreplace")
