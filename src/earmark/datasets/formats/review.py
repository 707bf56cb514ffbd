"""The table of decisions that `earmark serve` writes, or that `earmark sample` asks for."""

from dataclasses import replace

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import read_times
from earmark.datasets.formats.table import read_table
from earmark.tables.read import Row

NAME = "review"
CLEAR_COLUMNS = ("clear_from", "clear_until")
"""The stretch around a detection in which the model found nothing else, in seconds."""
ACCEPTS = {"accept", "accepted", "yes", "y", "true", "1", "correct"}
REJECTS = {"reject", "rejected", "no", "n", "false", "0", "wrong", "incorrect"}
_UNDECIDED = {"", "?", "unsure", "skip", "na"}


def matches(file: LabelFile) -> bool:
    """Return whether a table of events has a column of decisions."""
    return file.table.has("decision") and {"path", "start"} <= file.table.columns.keys()


def read(file: LabelFile) -> FileLabels:
    """Read the reviewed detections, and the clear stretches around them."""
    table = file.table
    decision, detected, start, end = map(table.find, ("decision", "detected", *CLEAR_COLUMNS))
    roles = {"decision": decision, "detected": detected, "clear from": start, "clear until": end}
    if table.has("path", "clip"):  # A sample's clips are only copies to listen to.
        roles["path"] = table.find("path")
    if (label := table.columns.get("label")) is not None:
        table = replace(table, body=[_labelled(r, label, decision, detected) for r in table.body])
    found = read_table(file, table.ignoring(["model", "clip"]).with_roles(**roles))
    found.unused_columns = [name for name in found.unused_columns if name not in ("model", "clip")]
    found.is_partial = True
    # A class that was never detected may be one that the model did not know.
    sought = tuple(sorted({f"-{row[detected]}" for row in table.body if row[detected]}))
    found.entries += [
        replace(entry, labels=sought, times=read_times(row, start, end), is_assumed=True)
        for entry in found.entries
        if (row := entry.row) and entry.times and row[start] and row[end]
    ]
    return found


def review_label(row: Row, label: int | None, decision: int | None, detected: int | None) -> str:
    """Return a row's label. A blank one follows from a decision such as `yes` or `no`.

    Args:
        row: One row of a review.
        label: The column of its label.
        decision: The column of its decision.
        detected: The column of the class that the model gave.

    Raises:
        EarmarkError: The label is blank, and the decision is none of the known words.
    """
    word = row[decision].casefold()
    if row[label] or not row[detected] or word in _UNDECIDED:
        return row[label]
    if word not in ACCEPTS | REJECTS:
        raise row.error(f"'{word}' is no decision. Write yes or no, or the right class as label.")
    return row[detected] if word in ACCEPTS else f"-{row[detected]}"


def _labelled(row: Row, label: int, decision: int | None, detected: int | None) -> Row:
    cells = [row[column] for column in range(max(len(row.cells), label + 1))]
    cells[label] = review_label(row, label, decision, detected)
    return replace(row, cells=cells)
