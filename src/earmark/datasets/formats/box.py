"""A labelled stretch of a recording."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TextIO

from earmark.tables.read import QUOTED, Row, parse_number

_MARK = "001"


@dataclass(frozen=True, slots=True)
class Box:
    start_s: float
    end_s: float
    label: str
    low_hz: float | None = None
    high_hz: float | None = None
    channel: int | None = None
    """Counted from 1."""
    file: str | None = None
    """The recording, as the annotation file spells it; `None` where the format names none."""
    confidence: float | None = None
    """Set when a model drew the box."""
    end_file: str | None = None
    """The next recording, if the box ends in it. `end_s` still counts from the start of `file`."""


@dataclass(frozen=True)
class Annotations:
    boxes: list[Box]
    without_events: list[str] = field(default_factory=list)
    """Recordings that were annotated and hold no event."""
    clip_labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Labels of whole recordings."""
    is_marked: bool = False
    """Whether every onset carries the mark of `onset`."""


def read_times(row: Row, start: int | None, end: int | None) -> tuple[float, float]:
    start_s, end_s = row.number(start), row.number(end)
    if start_s is None or end_s is None:
        raise row.error("needs both a start and an end time.")
    if not 0 <= start_s <= end_s:
        raise row.error(f"cannot start at {row[start]} s and end at {row[end]} s.")
    return start_s, end_s


def read_channel(row: Row, column: int | None) -> int | None:
    channel = row.number(column)
    if channel is not None and (channel < 1 or not channel.is_integer()):
        raise row.error(f"'{row[column]}' is not a channel. Channels are counted from 1.")
    return None if channel is None else int(channel)


def read_confidence(row: Row, column: int | None) -> float | None:
    """People rate their own boxes too, in words or whole marks; a model writes a fraction."""
    value = parse_number(row[column])
    return value if value is not None and 0 < value <= 1 and not row[column].isdigit() else None


def write_plain(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write tab-separated text with no quoting, since Raven and Audacity know none.

    Args:
        file: Open for writing text.
        rows: Their cells. Tabs and line breaks in a cell become spaces.
    """
    for row in rows:
        cells = (" ".join(str(cell).replace("\t", " ").splitlines()) for cell in row)
        # A space after it tells a label in quotation marks from a cell that a spreadsheet quoted.
        file.write("\t".join(f"{c} " if QUOTED.fullmatch(c) else c for c in cells) + "\n")


def seconds(value: float) -> str:
    return f"{value:.6f}"


def onset(box: Box) -> str:
    """For formats with no column for confidence, a nanosecond more marks a model's box.

    An editor that saves the list again drops the mark.
    """
    return seconds(box.start_s) + _MARK * (box.confidence is not None)


def are_marked(onsets: Sequence[str]) -> bool:
    return bool(onsets) and all(re.fullmatch(rf"\d+\.\d{{6}}{_MARK}", cell) for cell in onsets)
