"""The table of decisions that `earmark serve` writes."""

from dataclasses import replace

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.datasets.formats.common.fields import read_times
from earmark.datasets.formats.table import read_table
from earmark.tables.read import find_column

NAME = "review"
CLEAR_COLUMNS = ("clear_from", "clear_until")
"""The stretch around a detection in which the model found nothing else, in seconds."""


def matches(file: LabelFile) -> bool:
    """Return whether a table of events has a column of decisions."""
    return file.table.has("decision") and {"path", "start"} <= file.table.columns.keys()


def read(file: LabelFile) -> FileLabels:
    """Read the reviewed detections, and the clear stretches around them."""
    table = file.table
    decision, detected, start, end = (
        find_column(table.header, [name]) for name in ("decision", "detected", *CLEAR_COLUMNS)
    )
    roles = {"decision": decision, "detected": detected, "clear from": start, "clear until": end}
    found = read_table(file, table.with_roles(**roles))
    found.is_partial = True
    # A class that was never detected may be one that the model did not know.
    sought = tuple(sorted({f"-{row[detected]}" for row in table.body if row[detected]}))
    found.entries += [
        replace(entry, labels=sought, times=read_times(row, start, end), is_assumed=True)
        for entry in found.entries
        if (row := entry.row) and entry.times and row[start] and row[end]
    ]
    return found
