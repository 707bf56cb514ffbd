"""Audacity label tracks. DCASE's three-column event lists have the same shape."""

from dataclasses import replace

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import (
    are_numbers,
    are_scores,
    as_labels,
    read_band,
    read_times,
    rows_below_title,
)
from earmark.datasets.formats.common.model_output import are_marked
from earmark.tables.cells import without_thousands
from earmark.tables.read import MAX_TITLE_ROWS, Row

NAME = "Audacity label track"
BAND_MARK = "\\"


def matches(file: LabelFile) -> bool:
    """Return whether the rows are a start, an end, a label and perhaps a score, with no header."""
    if file.json is not None or not (rows := _rows(file)):
        return False
    events = [row for row in rows if row[0] != BAND_MARK]
    above = [row for row in file.rows[:MAX_TITLE_ROWS] if row.line < rows[0].line]
    has_header = any(row[0] and row[1] and bool(row[2]) == bool(rows[0][2]) for row in above[-1:])
    has_more = any(any(row.cells[3:]) for row in rows) and not are_scores(events, 3)
    if "start" in file.table.columns or has_header or has_more or are_scores(events, 2):
        return False
    # Any log may have two columns of numbers, so more than that must show that they are times.
    return file.is_sidecar or (
        "\t" in file.text and not all(are_numbers(r, 2) or not r[2] for r in rows)
    )


def read(file: LabelFile) -> FileLabels:
    """Read the events. A line that starts with a backslash holds the band of the one above."""
    rows = _rows(file)
    entries: list[Entry] = []
    for row in without_thousands(rows, (0, 1)):
        if row[0] == BAND_MARK and entries:
            entries[-1].band_hz = read_band(row, 1, 2)
        else:
            entries.append(Entry(None, as_labels(row[2]), read_times(row, 0, 1), row=row))
    events = [row for row in rows if row[0] != BAND_MARK]
    is_detected = are_marked(row[0] for row in events) or are_scores(events, 3)
    return FileLabels(entries, in_editor_time=True, is_model_output=is_detected)


def _rows(file: LabelFile) -> list[Row]:
    return rows_below_title([_split_at_spaces(row) for row in file.rows], onset=0)


def _split_at_spaces(row: Row) -> Row:
    typed = replace(row, cells=row[0].split(maxsplit=2))
    return typed if len(row.cells) == 1 and typed[2] and are_numbers(typed, 0, 1) else row
