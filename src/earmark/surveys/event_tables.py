"""Reading events back from the tables that `detect` wrote, which may have been edited since."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from earmark.annotations import read_annotations
from earmark.errors import EarmarkError
from earmark.surveys.named_columns import read_named, read_share, read_stretch

# After earmark's own names come those of DCASE and of BirdNET's CSV.
_NAMES = {
    "path": ["path", "filename", "file"],
    "start": ["start", "onset", "start (s)"],
    "end": ["end", "offset", "end (s)"],
    "label": ["label", "event_label", "common name"],
    "confidence": ["confidence"],
}


class ListedEvent(NamedTuple):
    """An event as a table gives it.

    Attributes:
        path: Its recording, or nothing if the table is about one recording and does not name it.
        start: In seconds.
        end: In seconds.
        label: Its class.
        confidence: NaN if the table has none.
        in_editor_time: Whether the times are those that Raven and Audacity show.
    """

    path: str
    start: float
    end: float
    label: str
    confidence: float
    in_editor_time: bool = False


def read_events(path: Path, encoding: str | None = None) -> Iterator[ListedEvent]:
    """Yield the events of a table in any of `detect`'s formats but the aligned `table`.

    Raises:
        EarmarkError: The file is another kind of table, or a row is faulty.
    """
    found = read_named(path, _NAMES, ("path", "start", "end", "label"), encoding)
    # An empty file is a failed export, unless it is the label track of a silent recording.
    if found is None or found[0]["path"] is None:
        if path.suffix.lower() != ".txt":
            raise EarmarkError(f"{path}: events need the columns path, start, end and label.")
        for box in read_annotations(path, encoding=encoding).boxes:
            if not box.label:
                raise EarmarkError(f"{path}: the event at {box.start_s:g} s has no class.")
            confidence = math.nan if box.confidence is None else box.confidence
            yield ListedEvent(box.file or "", box.start_s, box.end_s, box.label, confidence, True)
        return
    columns, rows = found
    for row in rows:
        name, label = row[columns["path"]], row[columns["label"]]
        if not (label or row[columns["start"]] or row[columns["end"]]):
            continue  # A remark, or DCASE's row for a recording without events.
        if not (name and label):
            raise row.error("an event needs a recording and a class.")
        share = read_share(row, columns["confidence"])
        yield ListedEvent(
            name, *read_stretch(row, columns), label, math.nan if share is None else share
        )
