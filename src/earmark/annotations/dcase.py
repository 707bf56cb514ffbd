"""DCASE event lists that name their recordings: `file [scene] onset offset label`."""

from collections.abc import Iterable
from typing import TextIO

from earmark.annotations.box import Annotations, Box, read_times, seconds
from earmark.tables.read import Row
from earmark.tables.write import write_rows

HEADER = ("filename", "onset", "offset", "event_label")


def read(rows: list[Row], onset: int) -> Annotations:
    """`rows` has no header, and `onset` is the column of the start times."""
    boxes, without_events = [], []
    for row in rows:
        if any(row.cells[onset:]):
            boxes.append(Box(*read_times(row, onset, onset + 1), row[onset + 2], file=row[0]))
        else:
            without_events.append(row[0])
    return Annotations(boxes, without_events)


def write(file: TextIO, boxes: Iterable[Box], without_events: Iterable[str] = ()) -> None:
    write_rows(file, [HEADER], "\t")
    write_rows(file, ((b.file, seconds(b.start_s), seconds(b.end_s), b.label) for b in boxes), "\t")
    write_rows(file, ((name, "", "", "") for name in without_events), "\t")
