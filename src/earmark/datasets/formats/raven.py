"""Raven selection tables."""

from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import TextIO

from earmark.datasets.formats.box import (
    Annotations,
    Box,
    read_channel,
    read_confidence,
    read_times,
    seconds,
    write_plain,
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

SUFFIX = ".Table.1.selections.txt"
UNNAMED = "event"
_BEGIN, _END, _LOW, _HIGH = "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"
_FILES, _OFFSET = ("Begin Path", "Begin File"), "File Offset (s)"
_END_FILES = ("End Path", "End File")
_LABELS = ("Annotation", "Label", "Species", "Class", "Common Name", "Species Code", "Tags")
_NOT_LABELS = ("selection", "view", "channel", "begin", "beg", "end", "note", "comment")


def header_row(rows: list[Row]) -> int | None:
    wanted = {header_key(_BEGIN), header_key(_END)}
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if wanted <= set(map(header_key, row.cells)):
            return index
    return None


def read(rows: list[Row], label_column: str | None = None) -> Annotations:
    """Read a selection table.

    Args:
        rows: From the header on.
        label_column: The name of the labels' column, if it is not a usual one.

    Returns:
        One box for each selection and channel, in seconds from the start of its own file.

    Raises:
        EarmarkError: A row is faulty, or a table over several files does not place it in one.
    """
    header = rows[0]
    body = body_below(header, rows[1:])
    selection, view, channel, begin, end, low, high, offset, confidence = (
        find_column(header, [name])
        for name in (
            "Selection", "View", "Channel", _BEGIN, _END, _LOW, _HIGH, _OFFSET, "Confidence",
        )
    )  # fmt: skip
    file, end_file = find_column(header, _FILES), find_column(header, _END_FILES)
    label = _label_column(header, body, label_column)
    if offset is None and len({row[file] for row in body}) > 1:
        raise header.error(f"covers several files, so it needs the column '{_OFFSET}'.")
    boxes: dict[object, Box] = {}
    for row in body:
        if not row[begin] and not row[end] and not row[label]:
            continue
        start_s, end_s = read_times(row, begin, end)
        in_file = row.number(offset)
        if file is None and in_file is not None and abs(in_file - start_s) >= 1:
            raise row.error(f"is in a later file of a sequence, so add the column '{_FILES[1]}'.")
        # The offset is often written with fewer digits than the begin time that it repeats.
        if file is not None and in_file is not None and abs(in_file - start_s) > 1e-3:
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
            row[end_file] if _are_different(row[file], row[end_file]) else None,
        )
        # A selection is listed once for each view, and only a spectrogram knows its band.
        key = (row[selection] or row.line, box.channel, box.file, start_s, box.label)
        if key not in boxes or not row[view].casefold().startswith("waveform"):
            boxes[key] = box
    return Annotations(list(boxes.values()))


def _are_different(first: str, second: str) -> bool:
    """Either may be a path, a bare name or blank, so only the parts that both have count."""
    parts = (reversed(PureWindowsPath(name).parts) for name in (first, second))
    return any(one != other for one, other in zip(*parts, strict=False))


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
    """Write a selection table.

    Args:
        file: Open for writing text.
        boxes: One for each selection.
        top_hz: The upper edge of boxes that have no band.
        file_starts_s: For a table over several recordings: where each begins when all of them,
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

    write_plain(file, [names if file_starts_s is None else [*names, _FILES[0], _OFFSET]])
    write_plain(file, (cells(number, box) for number, box in enumerate(boxes, 1)))
