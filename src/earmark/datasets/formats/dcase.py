"""DCASE event lists without a header: `file [scene] onset offset label`.

Those with a header are ordinary tables.
"""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.dcase_setup import SETUP, with_setup
from earmark.datasets.formats.common.fields import (
    are_numbers,
    are_scores,
    as_labels,
    event_rows,
    read_times,
)
from earmark.datasets.formats.common.writing import Box, are_marked, marked_onset, seconds
from earmark.files import PathLike
from earmark.tables.header import has_audio_suffix
from earmark.tables.write import as_text

NAME = "DCASE event list"
HEADER = ("filename", "onset", "offset", "event_label")


def matches(file: LabelFile) -> bool:
    """Return whether rows without a header name a recording, two times and a label."""
    table = file.table
    names_recordings = table.columns.get("path") == 0 or not file.locator
    if table.has_header or "start" in table.columns or not names_recordings:
        return False
    onset = _onset_column(file)
    rows = event_rows(file.rows, onset) if onset else []
    # Between commas, two numbers that each recording has once are as likely to be a position.
    are_times = "\t" in file.text or len({row[0] for row in rows}) < len(rows)
    return are_times and any(row[onset + 2] for row in rows)


def read(file: LabelFile) -> FileLabels:
    """Read the events. A row without times names a recording that has none."""
    onset = _onset_column(file)
    rows = event_rows(file.rows, onset)
    entries = [
        Entry(row[0], as_labels(row[onset + 2]), read_times(row, onset, onset + 1), row=row)
        if any(row.cells[onset:])
        else Entry(row[0], row=row)
        for row in rows
        if any(row.cells[onset + 2 :]) or has_audio_suffix(row[0]) or _is_stem(file, row[0])
    ]
    is_scored = are_scores([row for row in rows if row[onset]], onset + 3)
    found = FileLabels(entries, is_model_output=is_scored or are_marked(row[onset] for row in rows))
    table, used = file.table, range(onset, onset + 3)
    found.unused_columns = [table.header[c] for c in table.spare_columns() if c and c not in used]
    is_main = file.path.name == "meta.txt" and file.path.with_name(SETUP).is_dir()
    return with_setup(file, found) if is_main else found


def _is_stem(file: LabelFile, name: str) -> bool:
    """Otherwise a row with no label is a total or a remark."""
    return file.locator is None or file.locator.has(name)


def _onset_column(file: LabelFile) -> int:
    """1, 2 if the rows also name a scene, or 0 if no row has times in either place."""
    found = (c for row in file.rows for c in (0, 1, 2) if are_numbers(row, c, c + 1))
    return next(found, 0)


def file_names(paths: Iterable[PathLike]) -> dict[str, str]:
    """Name recordings as DESED's ground truth does, since scorers match names letter for letter.

    Args:
        paths: All the recordings of one list.

    Returns:
        For each path, as a string: its bare name or, if another has that name too, the path with
        forward slashes.
    """
    given = {os.fspath(path): Path(path) for path in paths}
    uses = Counter(path.name.casefold() for path in given.values())
    return {
        text: path.name if uses[path.name.casefold()] == 1 else path.as_posix()
        for text, path in given.items()
    }


def write(file: TextIO, boxes: Iterable[Box], without_events: Iterable[str] = ()) -> None:
    """Write an event list with a header.

    Args:
        file: Open for writing text.
        boxes: Each with its `file`, such as `file_names` gives.
        without_events: Recordings that get a row with their name alone. Read after `boxes`.
    """
    writer = csv.writer(file, delimiter="\t", lineterminator="\n")
    writer.writerow(HEADER)
    writer.writerows(
        (_name(b.file or ""), marked_onset(b), seconds(b.end_s), as_text(b.label)) for b in boxes
    )
    writer.writerows((_name(name), "", "", "") for name in without_events)


def _name(name: str) -> object:
    # AudioSet's names may start with a hyphen. They call no function, and must stay as they are.
    return name if re.fullmatch(r"[-\w.]+", name) else as_text(name)
