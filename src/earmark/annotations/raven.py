"""Raven selection tables."""

from collections.abc import Iterable
from typing import TextIO

from earmark.annotations.box import (
    Annotations,
    Box,
    read_channel,
    read_confidence,
    read_times,
    seconds,
)
from earmark.tables.columns import named_column
from earmark.tables.read import (
    MAX_TITLE_ROWS,
    Row,
    body_below,
    find_column,
    header_key,
    parse_number,
)
from earmark.tables.write import write_rows

SUFFIX = ".Table.1.selections.txt"
UNNAMED = "event"
_BEGIN, _END, _LOW, _HIGH = "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"
_FILES, _OFFSET = ("Begin Path", "Begin File"), "File Offset (s)"
_LABELS = ("Annotation", "Label", "Species", "Class", "Common Name", "Species Code", "Tags")
_NOT_LABELS = ("selection", "view", "channel", "begin", "beg", "end", "note", "comment")


def header_row(rows: list[Row]) -> int | None:
    wanted = {header_key(_BEGIN), header_key(_END)}
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if wanted <= set(map(header_key, row.cells)):
            return index
    return None


def read(rows: list[Row], label_column: str | None = None) -> Annotations:
    """`rows` starts at the header. Times are made relative to each box's own file."""
    header = rows[0]
    body = body_below(header, rows[1:])
    selection, view, channel, begin, end, low, high, offset, confidence = (
        find_column(header, [name])
        for name in (
            "Selection", "View", "Channel", _BEGIN, _END, _LOW, _HIGH, _OFFSET, "Confidence",
        )
    )  # fmt: skip
    file = find_column(header, _FILES)
    label = _label_column(header, body, label_column)
    if offset is None and len({row[file] for row in body}) > 1:
        raise header.error(f"covers several files, so it needs the column '{_OFFSET}'.")
    boxes: dict[object, Box] = {}
    for row in body:
        if not row[begin] and not row[end] and not row[label]:
            continue
        start_s, end_s = read_times(row, begin, end)
        in_file = row.number(offset) if file is not None else None
        # The offset is often written with fewer digits than the begin time that it repeats.
        if in_file is not None and abs(in_file - start_s) > 1e-3:
            start_s, end_s = in_file, in_file + end_s - start_s
        box = Box(
            start_s,
            end_s,
            UNNAMED if label is None else row[label],
            row.number(low),
            row.number(high),
            read_channel(row, channel),
            row[file] or None,
            read_confidence(row, confidence),
        )
        # A selection is listed once for each view, and only a spectrogram knows its band.
        key = (row[selection] or row.line, box.channel, box.file, start_s, box.label)
        if key not in boxes or not row[view].casefold().startswith("waveform"):
            boxes[key] = box
    return Annotations(list(boxes.values()))


def _label_column(header: Row, body: list[Row], chosen: str | None) -> int | None:
    if chosen is not None:
        return named_column(header, chosen)
    usual = [found for name in _LABELS if (found := find_column(header, [name])) is not None]
    filled = [column for column in usual if any(row[column] for row in body)]
    if usual:
        return (filled or usual)[0]
    worded = [
        column
        for column, name in enumerate(header.cells)
        if not header_key(name).startswith(_NOT_LABELS)
        and not name.endswith(")")  # A unit marks a measurement.
        and any(row[column] and parse_number(row[column]) is None for row in body)
    ]
    if len(worded) > 1:
        names = ", ".join(header[column] for column in worded)
        raise header.error(f"the label could be any of {names}. Name it with --label-column.")
    return worded[0] if worded else None


def write(
    file: TextIO, boxes: Iterable[Box], top_hz: float, file_starts_s: dict[str, float] | None = None
) -> None:
    """`top_hz` bounds boxes that have no band.

    A table over several recordings takes `file_starts_s`: where each begins when all of them,
    those without events too, are played in a row.
    """
    names = ["Selection", "View", "Channel", _BEGIN, _END, _LOW, _HIGH, "Annotation", "Confidence"]

    def cells(number: int, box: Box) -> list[object]:
        shift = file_starts_s[box.file or ""] if file_starts_s is not None else 0.0
        return [
            *(number, "Spectrogram 1", box.channel or 1),
            *(seconds(shift + box.start_s), seconds(shift + box.end_s)),
            *(float(box.low_hz or 0), float(box.high_hz or top_hz), box.label),
            "" if box.confidence is None else f"{box.confidence:.4f}",
            *([box.file, seconds(box.start_s)] if file_starts_s is not None else []),
        ]

    write_rows(file, [names if file_starts_s is None else [*names, _FILES[0], _OFFSET]], "\t")
    write_rows(file, (cells(number, box) for number, box in enumerate(boxes, 1)), "\t")
