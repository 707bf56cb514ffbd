"""Raven selection tables."""

from pathlib import PureWindowsPath

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import read_band, read_channel, read_times
from earmark.datasets.formats.common.label_columns import with_verdicts
from earmark.datasets.formats.common.metadata import read_metadata, with_metadata_roles
from earmark.datasets.formats.common.model_output import score_column
from earmark.datasets.formats.common.unused_columns import account_for_columns
from earmark.tables.cells import without_thousands
from earmark.tables.columns import Table
from earmark.tables.read import (
    MAX_TITLE_ROWS,
    Row,
    body_below,
    find_column,
    header_key,
    parse_number,
)

NAME = "Raven selection table"
UNNAMED = "event"
"""The label of the selections in a table that has no column of labels."""
BEGIN, END, LOW, HIGH = "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"
FILES, OFFSET = ("Begin Path", "Begin File"), "File Offset (s)"
_NAMES = {
    "selection": ["Selection"], "view": ["View"], "channel": ["Channel"], "start": [BEGIN],
    "end": [END], "low": [LOW], "high": [HIGH], "offset": [OFFSET], "path": FILES,
    "end path": ["End Path", "End File"],
}  # fmt: skip
_LABELS = ("Annotation", "Label", "Species", "Class", "Common Name", "Species Code", "Tags")
_NOT_LABELS = ("begin", "beg", "end", "note", "comment")


def matches(file: LabelFile) -> bool:
    """Return whether a header has Raven's names for the times."""
    return file.json is None and _header_index(file.rows) is not None


def read(file: LabelFile) -> FileLabels:
    """Read one event for each selection, in seconds from the start of its own recording."""
    header, *below = file.rows[_header_index(file.rows) :]
    roles = {role: find_column(header, names) for role, names in _NAMES.items()}
    table = Table(header, body_below(header, below), {}).with_roles(**roles)
    table = with_metadata_roles(file, table)
    selection, view, channel, begin, end, low, high, offset, path, end_path = map(
        table.columns.get, _NAMES
    )
    if offset is None and len({row[path] for row in table.body}) > 1:
        raise header.error(f"covers several files, so it needs the column '{OFFSET}'.")
    labels, score = with_verdicts(table, _label_columns(file, table)), score_column(table)
    events: dict[object, Entry] = {}
    for row in without_thousands(table.body, (begin, end, offset), (low, high)):
        names = labels.labellers[None](row) if labels.columns else (UNNAMED,)
        if not row[begin] and not row[end] and not (labels.columns and names):
            continue
        entry = Entry(
            row[path] or None, names, _times(row, table), read_band(row, low, high), row=row
        )
        entry.channel, entry.confidence = read_channel(row, channel), parse_number(row[score])
        entry.metadata = read_metadata(row, table)
        entry.end_file = row[end_path] if _are_different(row[path], row[end_path]) else None
        # A selection is listed once for each view and channel. Only a spectrogram knows its band.
        key = (row[selection] or row.line, entry.file, row[begin], names)
        earlier = events.setdefault(key, entry)
        if earlier.channel != entry.channel:
            earlier.channel = None
        if not row[view].casefold().startswith("waveform"):
            earlier.band_hz = entry.band_hz
    parts = {role: name for role, name in table.names().items() if role not in _NAMES}
    return FileLabels(
        list(events.values()) or [Entry(None)],
        columns={"label": "+".join(header[c] for c in labels.columns), **parts},
        unused_columns=account_for_columns(file, table, labels.columns),
        in_editor_time=True,
        is_model_output=score is not None,
    )


def _header_index(rows: list[Row]) -> int | None:
    wanted = {header_key(BEGIN), header_key(END)}
    keys = (set(map(header_key, row.cells)) for row in rows[:MAX_TITLE_ROWS])
    return next((index for index, own in enumerate(keys) if wanted <= own), None)


def _times(row: Row, table: Table) -> tuple[float, float]:
    """Over a sequence of files, Raven counts its begin and end times from the first file."""
    start_s, end_s = read_times(row, table.columns.get("start"), table.columns.get("end"))
    in_file_s = row.number(table.columns.get("offset"))
    shift_s = 0 if in_file_s is None else abs(in_file_s - start_s)
    if "path" not in table.columns and shift_s >= 1:
        raise row.error(f"is in a later file of a sequence, so add the column '{FILES[1]}'.")
    # The offset is often written with fewer digits than the begin time that it repeats.
    if "path" in table.columns and in_file_s is not None and shift_s > 1e-3:
        return in_file_s, in_file_s + end_s - start_s
    return start_s, end_s


def _are_different(first: str, second: str) -> bool:
    """Either may be a path, a bare name or blank, so only the parts that both have count."""
    if not second:
        return False
    parts = (reversed(PureWindowsPath(name).parts) for name in (first, second))
    return any(one != other for one, other in zip(*parts, strict=False))


def _label_columns(file: LabelFile, table: Table) -> list[int]:
    header, spare = table.header, table.spare_columns()
    if chosen := file.chosen_columns.get("label"):
        names = [chosen] if table.has(chosen) else chosen.split("+")
        return list(map(table.column, names))
    named = map(table.find, _LABELS)
    usual = [column for column in named if column is not None and column not in table.ignored]
    worded = [
        column
        for column in spare
        if not table.key(column).startswith(_NOT_LABELS)
        and not header[column].endswith(")")  # A unit marks a measurement.
        and any(parse_number(cell) is None for cell in table.values(column))
    ]
    if usual:
        return ([column for column in usual if column in spare] or usual)[:1]
    if len(worded) > 1:
        listed = ", ".join(header[column] for column in worded)
        raise header.error(f"the label could be any of {listed}. Name it with --label-column.")
    return worded
