"""Sonic Visualiser's region, note, box, point and text layers, as .svl files or as text."""

import re
from dataclasses import replace
from itertools import dropwhile
from xml.etree import ElementTree

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import (
    are_numbers,
    as_labels,
    read_band,
    read_span,
    read_times,
    valid_times,
)
from earmark.datasets.formats.common.model_output import are_marked
from earmark.datasets.options import TimeUnit
from earmark.tables.read import MAX_TITLE_ROWS, Row, body_below, header_key

NAME = "Sonic Visualiser layer"
# It writes every time with nine decimals, and a layer's other values with six digits at most.
_TIME = re.compile(r"\d+[.,]\d{9}")
_HEADERS = {
    ("time", "value", "duration", "label"): "regions",
    ("time", "value", "duration", "level", "label"): "notes",
    ("start", "end", "extentstart", "extentend", "label"): "boxes",
    ("time", "value", "label"): "values",
    ("time", "height", "label"): "values",
    ("time", "label"): "instants",
}
_LABEL_COLUMNS = {kind: len(header) - 1 for header, kind in _HEADERS.items()}
_IN_SAMPLES = {"frame": "time", "startframe": "start", "endframe": "end"}


def matches(file: LabelFile) -> bool:
    """Return whether `file` has this suffix, these headers or this way to write times."""
    return file.suffix == ".svl" or (file.suffix != ".json" and bool(_layer(file.rows)[0]))


def read(file: LabelFile) -> FileLabels:
    """Read the events of one layer."""
    if file.suffix == ".svl":
        return FileLabels(_from_xml(file.text) or [Entry(None)], in_editor_time=True)
    kind, rows, unit = _layer(file.rows)
    entries = [_from_row(row, kind) for row in rows]
    return FileLabels(entries or [Entry(None)], time_unit=unit, in_editor_time=True)


def _layer(rows: list[Row]) -> tuple[str, list[Row], TimeUnit]:
    """The kind of layer or nothing, its rows in Sonic Visualiser's column order, and their unit."""
    for index, header in enumerate(rows[:MAX_TITLE_ROWS]):
        written = list(map(header_key, header.cells))
        keys = [_IN_SAMPLES.get(key, key) for key in written]
        for names, kind in _HEADERS.items():
            if sorted(names) == sorted(filter(None, keys)):
                body = body_below(header, rows[index + 1 :])
                body = [replace(row, cells=[row[keys.index(n)] for n in names]) for row in body]
                return kind, body, "s" if keys == written else "samples"
    rows = list(dropwhile(lambda title: not are_numbers(title, 0) and not title[2], rows))
    return _kind_by_cells(rows), rows, "s"


def _kind_by_cells(rows: list[Row]) -> str:
    def are_times(column: int) -> bool:
        return all(_TIME.fullmatch(row[column]) for row in rows)

    if not rows or not are_times(0) or are_marked(row[0] for row in rows):
        return ""
    if not are_times(1) and all(are_numbers(row, 1) for row in rows):
        has_levels = all(are_numbers(row, 3) for row in rows) and any(row[4] for row in rows)
        return ("notes" if has_levels else "regions") if are_times(2) else "values"
    if are_times(1) and all(are_numbers(row, 2, 3) for row in rows):
        return "boxes"
    has_words = not all(are_numbers(row, 1) or not row[1] for row in rows)
    return "instants" if has_words and not any(row[2] for row in rows) else ""


def _from_row(row: Row, kind: str) -> Entry:
    labels = as_labels(row[_LABEL_COLUMNS[kind]])
    if kind == "boxes":
        return Entry(None, labels, read_times(row, 0, 1), read_band(row, 2, 3), row=row)
    return Entry(
        None, labels, read_span(row, 0, 2 if kind in ("regions", "notes") else None), row=row
    )


def _from_xml(text: str) -> list[Entry]:
    root = ElementTree.fromstring(text)
    rate_hz = float(root.findall(".//model")[0].attrib["sampleRate"])
    entries = []
    for point in root.iter("point"):
        start, length = float(point.attrib["frame"]), float(point.get("duration", 0))
        times = valid_times(start / rate_hz, (start + length) / rate_hz)
        entries.append(Entry(None, as_labels(point.get("label", "")), times))
        if extent := point.get("extent"):
            low_hz = float(point.attrib["value"])
            entries[-1].band_hz = low_hz, low_hz + abs(float(extent))
    return entries
