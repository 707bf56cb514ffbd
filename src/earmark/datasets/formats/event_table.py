"""A spreadsheet of events, with start, end and label columns in any order."""

from earmark.datasets.formats.box import Annotations, Box, read_confidence, read_times
from earmark.tables.columns import named_column, usual_column
from earmark.tables.read import MAX_TITLE_ROWS, Row, body_below, find_column


def header_row(rows: list[Row]) -> int | None:
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if usual_column(row, "start") is not None and usual_column(row, "end") is not None:
            return index
    return None


def read(rows: list[Row], label_column: str | None) -> Annotations:
    """`rows` starts at the header."""
    header = rows[0]
    start, end, label = (usual_column(header, role) for role in ("start", "end", "label"))
    label = named_column(header, label_column) if label_column else label
    if label is None:
        raise header.error("has times but no label. Name its column with --label-column.")
    confidence, path = find_column(header, ["confidence"]), usual_column(header, "path")
    found = Annotations([])
    for row in body_below(header, rows[1:]):
        file = None if path is None else row[path]
        if row[start] or row[end]:
            sureness = read_confidence(row, confidence)
            times = read_times(row, start, end)
            found.boxes.append(Box(*times, row[label], file=file, confidence=sureness))
        elif file:
            found.without_events.append(file)
    return found
