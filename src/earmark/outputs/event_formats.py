"""The formats of detected events. Each writer consumes its results one recording at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, TextIO

from earmark.annotations import Box, audacity, dcase, raven
from earmark.inference.detector import Event
from earmark.inference.model_info import UNKNOWN, ModelInfo
from earmark.inference.recording_events import RecordingEvents
from earmark.messages import printable
from earmark.tables.write import write_json_array, write_json_lines, write_rows

_COLUMNS = ("path", "start", "end", "label", "confidence", "time")
Results = Iterable[RecordingEvents]


@dataclass(frozen=True)
class EventDestination:
    """One open output, and what its rows have in common."""

    file: TextIO
    info: ModelInfo
    channel: int | None
    recordings: Sequence[str]
    """The paths of all recordings that it covers."""


def event_row(result: RecordingEvents, event: Event) -> dict[str, object]:
    """Return the fields of an event as CSV, JSON and the HTTP API give them."""
    time = result.time_of(event)
    clock = time and time.isoformat(timespec="milliseconds")
    values = (result.path, event.start, event.end, event.label, event.confidence, clock)
    return dict(zip(_COLUMNS, values, strict=True))


def _rows(results: Results) -> Iterator[dict[str, object]]:
    return (event_row(result, event) for result in results for event in result.events)


def _editor_boxes(table: EventDestination, result: RecordingEvents, name: str) -> Iterator[Box]:
    """The events at the times and frequencies at which an audio editor shows them."""
    editor = result.editor_time
    top_hz = min(result.sample_rate, table.info.sample_rate) / 2
    for event, band_hz in zip_longest(result.events, result.bands_hz):
        times = editor.to_shown(event.start), editor.to_shown(event.end)
        low_hz, high_hz = (hz and hz / editor.time_expansion for hz in band_hz or (None, top_hz))
        yield Box(*times, event.label, low_hz, high_hz, table.channel, name, event.confidence)


def _write_aligned(table: EventDestination, results: Results) -> None:
    width = max(len(printable(label)) for label in [*table.info.labels, UNKNOWN])
    print(f"{'start':>9}  {'end':>9}  {'label':{width}}  confidence  path", file=table.file)
    for result in results:
        for event in result.events:
            time = result.time_of(event)
            print(
                f"{event.start:9.2f}  {event.end:9.2f}  {printable(event.label):{width}}  "
                f"{event.confidence:10.2f}  {printable(result.path)}"
                + (f"  {time:%Y-%m-%d %H:%M:%S}" if time else ""),
                file=table.file,
            )


def _write_csv(table: EventDestination, results: Results) -> None:
    write_rows(table.file, [_COLUMNS])
    write_rows(table.file, (list(row.values()) for row in _rows(results)))


def _write_jsonl(table: EventDestination, results: Results) -> None:
    write_json_lines(table.file, _rows(results))


def _write_json(table: EventDestination, results: Results) -> None:
    write_json_array(table.file, _rows(results))


def _write_raven(table: EventDestination, results: Results) -> None:
    starts_s: dict[str, float] = {}

    def boxes() -> Iterator[Box]:
        elapsed_s = 0.0
        for result in results:
            name = os.path.abspath(result.path)
            starts_s[name] = elapsed_s
            elapsed_s += result.editor_time.to_shown(result.duration_s)
            yield from _editor_boxes(table, result, name)

    raven.write(table.file, boxes(), 0, starts_s if len(table.recordings) > 1 else None)


def _write_audacity(table: EventDestination, results: Results) -> None:
    audacity.write(table.file, (box for one in results for box in _editor_boxes(table, one, "")))


def _write_dcase(table: EventDestination, results: Results) -> None:
    names, without_events = dcase.file_names(table.recordings), list[str]()

    def boxes() -> Iterator[Box]:
        for result in results:
            name = names[result.path]
            without_events.extend([] if result.events else [name])
            for e in result.events:
                yield Box(e.start, e.end, e.label, file=name, confidence=e.confidence)

    dcase.write(table.file, boxes(), without_events)


class EventFormat(NamedTuple):
    """A writer, and the suffix of its file for one recording."""

    write: Callable[[EventDestination, Results], None]
    suffix: str


EVENT_FORMATS = {
    "table": EventFormat(_write_aligned, ".txt"),
    "csv": EventFormat(_write_csv, ".csv"),
    "jsonl": EventFormat(_write_jsonl, ".jsonl"),
    "json": EventFormat(_write_json, ".json"),
    "raven": EventFormat(_write_raven, ".selections.txt"),
    "audacity": EventFormat(_write_audacity, ".labels.txt"),
    "dcase": EventFormat(_write_dcase, ".tsv"),
}
EVENT_FORMAT_BY_SUFFIX = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".json": "json",
    ".tsv": "dcase",
    ".txt": "raven",
}
