"""Where a job's events go: standard output, one file, or a folder that mirrors the inputs."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from earmark.errors import UsageError
from earmark.files import TEXT, file_digest, text_file
from earmark.inference.contract import ModelInfo
from earmark.workflows.batch.finding import Found
from earmark.workflows.batch.formats import FORMATS, Sheet
from earmark.workflows.batch.journal import Journal
from earmark.workflows.batch.tree import MARK, Mirror

_BY_SUFFIX = {".csv": "csv", ".jsonl": "jsonl", ".json": "jsonl", ".tsv": "dcase", ".txt": "raven"}


class Destination:
    def __init__(
        self, out: Path | None, form: str | None, mirror: Mirror, files: Sequence[Path]
    ) -> None:
        self._out, self._mirror, self._files = out, mirror, files
        suffix = "" if out is None or out.is_dir() else out.suffix.lower()
        self._is_folder = out is not None and not (suffix in _BY_SUFFIX or out.is_file())
        self.form = form or _BY_SUFFIX.get(suffix, "table" if out is None else "csv")
        if self.form not in FORMATS:
            raise UsageError(f"The format is one of {', '.join(FORMATS)}, not '{form}'.")
        if self.form == "audacity" and len(files) > 1 and not self._is_folder:
            raise UsageError("An Audacity label track is for one recording. Give a folder with -o.")
        self._write, self._suffix = FORMATS[self.form]
        self.journal: Journal | None = None
        if out is not None and self._is_folder:
            self.journal = Journal(out / f"{MARK}{self._suffix}.journal")
        elif out is not None:
            self.journal = Journal(out.with_name(f".{out.name}{MARK}.journal"))

    def claim(self, job: Mapping[str, Any], overwrite: bool) -> None:
        """Go on with the same job, or start a new one where nothing would be lost."""
        out, journal, job = self._out, self.journal, json.loads(json.dumps(job))
        if out is None or journal is None:
            return
        if overwrite:
            if journal.job == job and journal.finished_as is None:
                journal.resume()
            else:
                for file in self._files if self._is_folder else []:
                    self._own(file).unlink(missing_ok=True)
                journal.start(job)
            return
        if journal.job not in (None, job) and out.exists():
            changed = [name for name in job if journal.job.get(name) != job[name]]
            raise _taken(
                f"{out} holds the results of another job: its {' and '.join(changed)} differed"
            )
        if self._is_folder:
            theirs = [
                p for f in self._files if not journal.knows(f) and (p := self._own(f)).exists()
            ]
        else:
            is_ours = (
                journal.job and out.exists() and journal.finished_as in (None, file_digest(out))
            )
            theirs = [out] if out.exists() and not is_ours else []
        if theirs:
            raise _taken(f"{theirs[0]} already exists")
        journal.resume() if journal.job == job else journal.start(job)

    def forget(self, file: Path) -> None:
        """The recording has changed, so its earlier output is no longer true."""
        if self._is_folder:
            self._own(file).unlink(missing_ok=True)

    def write(self, results: Iterable[Found], info: ModelInfo, channel: int | None) -> None:
        def write_to(file: TextIO, own: Iterable[Found]) -> None:
            is_combined = len(self._files) > 1 and not self._is_folder
            self._write(Sheet(file, info, channel, is_combined), _flushing(own, file))

        if self._out is None or self.journal is None:
            write_to(sys.stdout, results)
        elif self._is_folder:
            for found in results:
                # One that is there is from this job, and may have been corrected since.
                if not (path := self._own(Path(found.path))).exists():
                    with text_file(path) as file:
                        write_to(file, [found])
            self.journal.finish("")
        else:
            with self._out.open("w", **TEXT) as file:
                write_to(file, results)
            self.journal.finish(file_digest(self._out))

    def _own(self, file: Path) -> Path:
        assert self._out is not None
        return self._mirror.output(self._out, file, self._suffix)


def _flushing(results: Iterable[Found], file: TextIO) -> Iterator[Found]:
    for found in results:
        yield found
        file.flush()


def _taken(cause: str) -> UsageError:
    return UsageError(f"{cause}. Choose another place, or add --overwrite.")
