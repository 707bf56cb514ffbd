"""The files of `sample`, `validate` and `summarize`, which the page also offers."""

import importlib
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import chain
from pathlib import Path
from types import ModuleType

from earmark.errors import UsageError, needs_extra
from earmark.messages import progress
from earmark.outputs.owner import OutputOwner, StagedFile, staged_in, writing_to
from earmark.outputs.suffixes import format_of
from earmark.outputs.tree import safe_name
from earmark.surveys.survey import MEASURES, Survey
from earmark.surveys.thresholds import THRESHOLDS
from earmark.surveys.validation import COLUMNS, Validation
from earmark.tables.write import write_rows

Files = Iterator[tuple[str, bytes]]
"""Each file's path within the output folder, and its content."""
_USUAL_KEYS = (["site"], ["site", "date"], ["site", "night"], ["site", "hour"])
_TABLE_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


def counts_table(survey: Survey, keys: Sequence[str], delimiter: str = ",") -> bytes:
    """Return a survey's counts by `keys` as a text table."""
    return table_bytes(chain([(*keys, *MEASURES)], survey.rows(keys)), delimiter)


def thresholds_table(validation: Validation, delimiter: str = ",") -> bytes:
    """Return a validation's row for each class as a text table."""
    return table_bytes([COLUMNS, *(list(row.values()) for row in validation.rows())], delimiter)


def survey_files(survey: Survey, keys: Sequence[str]) -> Files:
    """Yield a survey's tables, with that by `keys`, and its detection histories and plots."""
    usual = _USUAL_KEYS if survey.has_clock_times else _USUAL_KEYS[:1]
    for own in dict.fromkeys(map(tuple, [keys, *usual])):
        yield f"counts_by_{'_'.join(own) or 'class'}.csv", counts_table(survey, own)
    notes = "".join(f"{note}\n" for note in [*survey.notes, *survey.warnings])
    yield "notes.txt", notes.encode(errors="backslashreplace")
    if not survey.has_clock_times:
        return
    length, firsts = timedelta(survey.occasion_days - 1), survey.history(None).occasions
    header = ("occasion", f"first_{survey.occasion}", f"last_{survey.occasion}")
    rows = ((number, first, first + length) for number, first in enumerate(firsts, 1))
    yield "occasions.csv", table_bytes([header, *rows])
    yield "effort.png", figures().effort_plot(survey)
    for label, name in progress(_file_names(survey.labels).items(), "Plotting", len(survey.labels)):
        history = survey.history(label)
        yield f"histories/{name}.csv", table_bytes(history.rows())
        if (history.events > 0).any():
            yield f"activity/{name}.png", figures().activity_plot(survey, label)


def validation_files(validation: Validation) -> Files:
    """Yield a validation's table, and the plot of each class that has a curve."""
    yield THRESHOLDS, thresholds_table(validation)
    for label, name in _file_names(list(validation.classes)).items():
        if (result := validation.classes[label]).curves:
            yield f"validation/{name}.png", figures().validation_plot(result, validation.target)


def table_delimiter(out: Path) -> str | None:
    """Return the separator if `out` names one table, and `None` if it names a folder.

    Raises:
        UsageError: Its suffix promises another kind of file.
    """
    if out.is_dir():
        return None
    if out.suffix.lower() in (".json", ".jsonl"):
        raise UsageError(f"{out}: this is not written as JSON. Use .csv or .tsv.")
    return format_of(out, _TABLE_DELIMITERS)


def write_table(owner: OutputOwner, path: Path, job: object, content: bytes) -> None:
    """Write one file, which the same `job` may replace later."""
    owner.claim_file(path, job)
    with owner.replacing(path) as scratch:
        scratch.write_bytes(content)


def write_files(owner: OutputOwner, folder: Path, job: Sequence[object], files: Files) -> None:
    """Write files into a folder, for a `job` whose first item is the name of its command."""
    owner.claim_folder(folder, job)
    replace_files(owner, folder, str(job[0]), stage(folder, files))


def replace_files(
    owner: OutputOwner, folder: Path, command: str, files: Iterable[StagedFile]
) -> None:
    """Put files in a claimed folder, and remove those that only an earlier `command` wrote."""
    staged = list(files)
    current = {file.target for file in staged}
    stale = [StagedFile(p, None) for p in owner.files_of(folder, command) if p not in current]
    owner.commit([*stale, *staged], command)


def stage(folder: Path, files: Iterable[tuple[str, bytes]]) -> Iterator[StagedFile]:
    """Write files to scratch in a claimed folder."""
    for name, content in files:
        file = staged_in(folder, folder / name)
        assert file.scratch is not None
        with writing_to(file.target):
            file.scratch.write_bytes(content)
        yield file


def table_bytes(rows: Iterable[Sequence[object]], delimiter: str = ",") -> bytes:
    """Encode rows as a text table in UTF-8."""
    file = io.StringIO()
    write_rows(file, rows, delimiter)
    return file.getvalue().encode(errors="backslashreplace")


def figures() -> ModuleType:
    """Import the plots, which tables do not need."""
    with needs_extra("plots"):
        return importlib.import_module("earmark.surveys.figures")


def _file_names(labels: Sequence[str]) -> dict[str, str]:
    """Classes that would share a file's name are numbered."""
    names = [safe_name(label) for label in labels]
    uses = Counter(name.casefold() for name in names)
    return {
        label: name if uses[name.casefold()] == 1 else f"{name} ({number})"
        for number, (label, name) in enumerate(zip(labels, names, strict=True), 1)
    }
