"""The files of one detection job: its table or folder of tables, its journal and its extras."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO

from earmark.errors import UsageError
from earmark.files import TEXT
from earmark.inference.classifier import Classifier
from earmark.inference.detector import DetectOptions
from earmark.inference.recording_events import RecordingEvents
from earmark.outputs.event_formats import (
    EVENT_FORMAT_BY_SUFFIX,
    EVENT_FORMATS,
    EventDestination,
    Results,
)
from earmark.outputs.journal import Journal, model_facts
from earmark.outputs.owner import (
    MARK,
    OutputConflict,
    OutputOwner,
    StagedFile,
    hidden_beside,
    staged_in,
    writing_to,
)
from earmark.outputs.suffixes import delimiter_of, format_of
from earmark.outputs.summary import COLUMNS, Summary
from earmark.outputs.tree import OutputTree
from earmark.tables.write import write_rows

# While a job runs, its table is written again this often, but takes at most this share of the time.
_REFRESH_S, _REFRESH_SHARE = 10.0, 0.05


@dataclass(frozen=True)
class EventPaths:
    """Where the user wants each kind of output, or `None` for none."""

    events: Path | None
    scores: Path | None
    clips: Path | None
    summary: Path | None


class EventOutputs:
    """Claims a job's outputs, and writes them as its results come.

    Args:
        owner: Replaces the files.
        paths: The outputs.
        format: The name of an event format. By default, what the suffix of `paths.events` says.
        classifier: The model that detects.
        options: How it detects.
        inputs: The files and folders that the user named.

    Raises:
        UsageError: If the format is unknown, or an output is taken.
    """

    def __init__(
        self,
        owner: OutputOwner,
        paths: EventPaths,
        format: str | None,
        classifier: Classifier,
        options: DetectOptions,
        inputs: Sequence[Path],
    ) -> None:
        self._owner, self._paths, self._inputs = owner, paths, inputs
        self._info, self._channel, self.tree = classifier.info, options.channel, OutputTree(inputs)
        out, self._refresh_at = paths.events, 0.0
        by_suffix = format_of(out, EVENT_FORMAT_BY_SUFFIX) if out and not out.is_dir() else None
        self._folder = out if out and not (by_suffix or out.is_file()) else None
        self._table = None if self._folder else out
        self.format = format or by_suffix or ("csv" if out else "table")
        if self.format not in EVENT_FORMATS:
            raise UsageError(f"The format is one of {', '.join(EVENT_FORMATS)}, not '{format}'.")
        self._write, self._suffix = EVENT_FORMATS[self.format]
        self._summary_delimiter = delimiter_of(paths.summary) if paths.summary else ","
        self._model = model_facts(classifier)
        self.journal = self._claim(classifier.digest, options)

    @property
    def is_one_table(self) -> bool:
        """Whether all recordings share a table."""
        return self._folder is None

    def save(self, result: RecordingEvents, extras: Sequence[StagedFile]) -> None:
        """Put a new result's own files in place, and remove the clips of its earlier events.

        Raises:
            OutputConflict: If one of those files is the user's. None is then touched.
        """
        recording, staged = os.path.abspath(result.path), [*extras, *self._staged_table(result)]
        if self._paths.clips:
            current = {file.target for file in extras}
            earlier = self._owner.files_of(self._paths.clips, recording)
            staged += [
                StagedFile(p, None) for p in earlier if p.suffix == ".wav" and p not in current
            ]
        self._owner.commit(staged, recording)

    def restore(self, result: RecordingEvents) -> None:
        """Write an earlier result's own table again, if it has been deleted."""
        if self._folder and not self._table_path(self._folder, result).exists():
            self._owner.commit(self._staged_table(result), os.path.abspath(result.path))

    def write_events(self, file: TextIO, recordings: Sequence[Path], results: Results) -> None:
        """Write `results`, which are those of `recordings`, to an open file."""
        self._write(
            EventDestination(file, self._info, self._channel, list(map(str, recordings))), results
        )

    def refresh_table(self, only_if_due: bool = False) -> None:
        """Write the one table from the journal, once that has a result."""
        started = time.monotonic()
        if self._table is None or (only_if_due and started < self._refresh_at):
            return
        if recordings := self.finished_recordings():
            with self._owner.replacing_text(self._table) as file:
                self.write_events(file, recordings, self.finished_results())
            now = time.monotonic()
            self._refresh_at = now + max(_REFRESH_S, (now - started) / _REFRESH_SHARE)

    def write_summary(self, summary: Summary) -> None:
        """Write the counts, if they were asked for and there is a result."""
        if self._paths.summary and summary.recordings:
            with self._owner.replacing_text(self._paths.summary) as file:
                write_rows(file, [COLUMNS, *summary.rows()], self._summary_delimiter)

    def finished_recordings(self) -> list[Path]:
        """List the journal's recordings, gone or not, in the order and spelling of the inputs."""
        roots = {
            Path(os.path.abspath(path)): number
            for number, path in reversed(list(enumerate(self._inputs)))
        }

        def sort_key(file: Path) -> tuple[int, tuple[str, ...]]:
            above = (root for root in (file, *file.parents) if root in roots)
            root = min(above, key=roots.__getitem__)
            return roots[root], file.parts[len(root.parts) :]

        places = sorted(map(sort_key, self.journal.recordings if self.journal else []))
        return [self._inputs[number].joinpath(*parts) for number, parts in places]

    def finished_results(self) -> Iterator[RecordingEvents]:
        """Read the results of the `finished_recordings`, one at a time."""
        assert self.journal is not None
        return map(self.journal.result, self.finished_recordings())

    def _claim(self, model: str, options: DetectOptions) -> Journal | None:
        owner, paths = self._owner, self._paths
        extras = [str(paths.scores), str(paths.clips)]
        job = {
            "model": model,
            "inputs": list(map(os.path.abspath, self._inputs)),
            "format": self.format,
            "options": [asdict(options), *extras, paths.summary and os.path.abspath(paths.summary)],
        }
        job, journal = json.loads(json.dumps(job)), None
        # A recording's own files do not depend on which other recordings are in the job.
        for folder in filter(None, (self._folder, paths.scores, paths.clips)):
            owner.claim_folder(folder, [model, job["options"][0]])
        if self._folder:
            journal = self._journal(self._folder / f"{MARK}{self._suffix}.journal", job)
        if self._table:
            # The journal names what differs, which says more than that the table exists.
            self._journal(hidden_beside(self._table, "journal"), job)
            owner.claim_file(self._table, job)
            journal = Journal(hidden_beside(self._table, "journal"), job, self._model)
        if paths.summary:
            owner.claim_file(paths.summary, job)
        return journal

    def _journal(self, path: Path, job: dict[str, object]) -> Journal:
        journal, out = Journal(path, job, self._model), self._paths.events
        stored = journal.stored_job or job
        if stored != job and out and out.exists() and not self._owner.overwrite:
            changed = " and ".join(name for name in job if stored.get(name) != job[name])
            raise OutputConflict(
                f"{out} holds the results of another job: its {changed} differed. "
                "Choose another place, or add --overwrite."
            )
        return journal

    def _table_path(self, folder: Path, result: RecordingEvents) -> Path:
        return self.tree.output(folder, Path(result.path), self._suffix)

    def _staged_table(self, result: RecordingEvents) -> list[StagedFile]:
        if self._folder is None:
            return []
        staged = staged_in(self._folder, self._table_path(self._folder, result))
        assert staged.scratch is not None
        with writing_to(staged.target), staged.scratch.open("w", **TEXT) as file:
            self.write_events(file, [Path(result.path)], [result])
        return [staged]
