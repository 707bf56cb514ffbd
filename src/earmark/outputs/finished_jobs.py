"""Reading back what a detection job wrote: its tables of events, and what it searched."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

from earmark.errors import EarmarkError
from earmark.inference.recording_events import RecordingEvents
from earmark.outputs.journal import Journal
from earmark.outputs.owner import MARK, hidden_beside
from earmark.outputs.tree import OutputTree
from earmark.surveys.detections import DetectionSource, model_id


@dataclass(frozen=True)
class FinishedJob:
    """The output of one `detect -o`, or a table of events from elsewhere.

    Attributes:
        tables: Each table, with the recording that it is about if it is about only one.
        recordings: All that were searched, without their events. Empty if there is no journal.
        roots: The folders in which they were looked for.
        labels: The model's classes, if they are known.
        source: The model and the channel.
    """

    tables: dict[Path, str | None]
    recordings: list[RecordingEvents] = field(default_factory=list)
    roots: list[Path] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    source: DetectionSource = field(default_factory=DetectionSource)


def read_job(out: Path) -> FinishedJob:
    """Read the journal of the table, or the folder of tables, that `detect` wrote at `out`.

    Raises:
        EarmarkError: There is no such output, or its job has not come to its end.
    """
    if not out.exists():
        raise EarmarkError(f"{out}: no such file or folder.")
    journals = (
        sorted(out.glob(f"{MARK}.*.journal")) if out.is_dir() else [hidden_beside(out, "journal")]
    )
    if not journals:
        raise EarmarkError(f"{out}: holds no results of `earmark detect -o`. Name the tables.")
    if len(journals) > 1:
        raise EarmarkError(f"{out}: holds events in several formats. Detect into a new folder.")
    journal = Journal(journals[0], None)
    if (job := journal.stored_job) is None:
        return FinishedJob({} if out.is_dir() else {out: None})
    if not journal.is_finished:
        raise EarmarkError(f"{out}: `earmark detect` has not finished. Run it again, or wait.")
    found = [replace(result, events=[]) for result in journal.results()]
    files = {_portable(one.path) for one in found}
    inputs = map(_portable, job["inputs"])
    folders = list(dict.fromkeys(path.parent if path in files else path for path in inputs))
    locate = _locator(folders, journal.stored_folder, journals[0].parent)
    recordings = [replace(one, path=str(locate(_portable(one.path)))) for one in found]
    roots, tables = list(map(locate, folders)), dict[Path, str | None]({out: None})
    if out.is_dir():
        tree, suffix = OutputTree(roots, are_folders=True), journals[0].stem.removeprefix(MARK)
        expected = {tree.output(out, Path(one.path), suffix): one for one in recordings}
        # Without its table, nothing says that a recording had no events.
        tables = {table: one.path for table, one in expected.items() if table.is_file()}
        recordings = [expected[table] for table in tables]
    model = journal.stored_model
    source = DetectionSource(
        model_id(job["model"]), model.get("trained_on", []), job["options"][0]["channel"]
    )
    return FinishedJob(tables, recordings, roots, model.get("labels", []), source)


def _locator(roots: Sequence[Path], then: str, now: Path) -> Callable[[Path], Path]:
    """Follow recordings that have moved together with the output, from `then` to `now`."""

    def moved(path: Path) -> Path:
        return Path(os.path.abspath(now / os.path.relpath(path, _portable(then))))

    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        if then not in ("", os.path.abspath(now)) and all(moved(root).is_dir() for root in roots):
            return moved
    return Path.absolute


def _portable(path: str) -> Path:
    """The journal may have been written on Windows."""
    return Path(path if path.startswith("/") else PureWindowsPath(path).as_posix())
