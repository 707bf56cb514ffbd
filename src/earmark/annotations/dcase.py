"""DCASE event lists that name their recordings: `file [scene] onset offset label`."""

from collections.abc import Iterable
from typing import TextIO

from earmark.annotations.box import Annotations, Box, are_marked, onset, read_times, seconds
from earmark.tables.read import Row
from earmark.tables.write import write_rows

HEADER = ("filename", "onset", "offset", "event_label")


def read(rows: list[Row], first: int) -> Annotations:
    """`rows` has no header, and `first` is the column of the start times."""
    boxes, without_events = [], []
    for row in rows:
        if any(row.cells[first:]):
            boxes.append(Box(*read_times(row, first, first + 1), row[first + 2], file=row[0]))
        else:
            without_events.append(row[0])
    is_marked = are_marked([row[first] for row in rows if row[first]])
    return Annotations(boxes, without_events, is_marked=is_marked)


def write(file: TextIO, boxes: Iterable[Box], without_events: Iterable[str] = ()) -> None:
    write_rows(file, [HEADER], "\t")
    write_rows(file, ((b.file, onset(b), seconds(b.end_s), b.label) for b in boxes), "\t")
    write_rows(file, ((name, "", "", "") for name in without_events), "\t")
