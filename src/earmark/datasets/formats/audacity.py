"""Audacity label tracks. DCASE's three-column event lists have the same shape."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TextIO

from earmark.datasets.formats.box import (
    Annotations,
    Box,
    are_marked,
    onset,
    read_times,
    seconds,
    write_plain,
)
from earmark.tables.read import Row

_BAND_MARK = "\\"


def read(rows: list[Row]) -> Annotations:
    boxes: list[Box] = []
    for row in rows:
        if row[0] == _BAND_MARK and boxes:
            # Audacity writes -1 for an open edge.
            low_hz, high_hz = (
                None if hz is None or hz < 0 else hz for hz in (row.number(1), row.number(2))
            )
            boxes[-1] = replace(boxes[-1], low_hz=low_hz, high_hz=high_hz)
        else:
            boxes.append(Box(*read_times(row, 0, 1), row[2]))
    return Annotations(boxes, is_marked=are_marked([r[0] for r in rows if r[0] != _BAND_MARK]))


def write(file: TextIO, boxes: Iterable[Box]) -> None:
    """Write a label track.

    Args:
        file: Open for writing text.
        boxes: Those of one recording. One with both edges of a band gets a second line, in Hz.
    """
    for box in boxes:
        write_plain(file, [(onset(box), seconds(box.end_s), box.label)])
        if box.low_hz is not None and box.high_hz is not None:
            write_plain(file, [(_BAND_MARK, box.low_hz, box.high_hz)])
