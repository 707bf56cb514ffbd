"""Writing Audacity label tracks."""

from collections.abc import Iterable
from typing import TextIO

from earmark.annotations.box import Box, marked_onset, seconds, write_plain
from earmark.datasets.formats.audacity import BAND_MARK


def write(file: TextIO, boxes: Iterable[Box]) -> None:
    """Write a label track.

    Args:
        file: Open for writing text.
        boxes: Those of one recording. One with both edges of a band gets a second line, in Hz.
    """
    for box in boxes:
        write_plain(file, [(marked_onset(box), seconds(box.end_s), box.label)])
        if box.low_hz is not None and box.high_hz is not None:
            write_plain(file, [(BAND_MARK, box.low_hz, box.high_hz)])
