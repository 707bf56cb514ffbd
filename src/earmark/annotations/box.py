"""The event record that the writers take, and the plain text that they write."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TextIO

from earmark.datasets.formats.common.model_output import MODEL_MARK
from earmark.tables.read import QUOTED


@dataclass(frozen=True, slots=True)
class Box:
    """A labelled stretch of a recording.

    Attributes:
        start_s: Seconds from the start of the recording.
        end_s: Likewise. It equals `start_s` for a point.
        label: As it is written, and empty for a box that has none.
        low_hz: The lower edge of its band, if it has one.
        high_hz: The upper edge of its band, if it has one.
    """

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
    """Format a `value` in seconds to the microsecond."""
    return f"{value:.6f}"


def marked_onset(box: Box) -> str:
    """Format a start time, one nanosecond late if a model drew the box.

    That marks detections in formats with no column for confidence. An editor that saves the list
    again drops the mark.
    """
    return seconds(box.start_s) + MODEL_MARK * (box.confidence is not None)
