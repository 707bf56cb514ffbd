"""Writing Raven selection tables."""

from collections.abc import Iterable
from typing import TextIO

from earmark.annotations.box import Box, seconds, write_plain
from earmark.datasets.formats.raven import BEGIN, END, FILES, HIGH, LOW, OFFSET

SUFFIX = ".Table.1.selections.txt"


def write(
    file: TextIO, boxes: Iterable[Box], top_hz: float, file_starts_s: dict[str, float] | None = None
) -> None:
    """Write a selection table.

    Args:
        file: Open for writing text.
        boxes: One for each selection.
        top_hz: The upper edge of boxes that have no band.
        file_starts_s: For a table over several recordings: where each begins when all of them,
            those without events too, are played in a row.
    """
    names = ["Selection", "View", "Channel", BEGIN, END, LOW, HIGH, "Annotation", "Confidence"]

    def cells(number: int, box: Box) -> list[object]:
        shift = file_starts_s[box.file or ""] if file_starts_s is not None else 0.0
        return [
            *(number, "Spectrogram 1", box.channel or 1),
            *(seconds(shift + box.start_s), seconds(shift + box.end_s)),
            *(float(box.low_hz or 0), float(box.high_hz or top_hz), box.label),
            "" if box.confidence is None else f"{box.confidence:.4f}",
            *([box.file, seconds(box.start_s)] if file_starts_s is not None else []),
        ]

    write_plain(file, [names if file_starts_s is None else [*names, FILES[0], OFFSET]])
    write_plain(file, (cells(number, box) for number, box in enumerate(boxes, 1)))
