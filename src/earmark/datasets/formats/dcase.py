"""DCASE event lists without a header: `file [scene] onset offset label`.

Those with a header are ordinary tables.
"""

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.dcase_setup import SETUP, with_setup
from earmark.datasets.formats.common.event_cells import (
    are_numbers,
    are_scores,
    as_labels,
    read_times,
    rows_below_title,
)
from earmark.datasets.formats.common.model_output import are_marked
from earmark.tables.header import has_audio_suffix

NAME = "DCASE event list"


def matches(file: LabelFile) -> bool:
    """Return whether rows without a header name a recording, two times and a label."""
    table = file.table
    names_recordings = table.columns.get("path") == 0 or not file.locator
    if table.has_header or "start" in table.columns or not names_recordings:
        return False
    onset = _onset_column(file)
    rows = rows_below_title(file.rows, onset) if onset else []
    # Between commas, two numbers that each recording has once are as likely to be a position.
    are_times = "\t" in file.text or len({row[0] for row in rows}) < len(rows)
    return are_times and any(row[onset + 2] for row in rows)


def read(file: LabelFile) -> FileLabels:
    """Read the events. A row without times names a recording that has none."""
    onset = _onset_column(file)
    rows = rows_below_title(file.rows, onset)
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
