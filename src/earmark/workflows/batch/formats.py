"""Writing events, each recording's as soon as they are there."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TextIO

from earmark.annotations import Box, audacity, dcase, raven
from earmark.inference.contract import UNKNOWN, ModelInfo
from earmark.inference.detector import Event
from earmark.messages import printable
from earmark.tables.write import write_rows
from earmark.workflows.batch.finding import Found

_COLUMNS = ("path", "start", "end", "label", "confidence", "time")


@dataclass(frozen=True)
class Sheet:
    """One output, and what its rows share."""

    file: TextIO
    info: ModelInfo
    channel: int | None
    is_combined: bool


def event_row(found: Found, event: Event) -> dict[str, object]:
    time = found.time_of(event)
    clock = time and time.isoformat(timespec="milliseconds")
    values = (found.path, event.start, event.end, event.label, event.confidence, clock)
    return dict(zip(_COLUMNS, values, strict=True))


def _rows(results: Iterable[Found]) -> Iterator[dict[str, object]]:
    return (event_row(found, event) for found in results for event in found.events)


def _boxes(sheet: Sheet, found: Found, name: str) -> Iterator[Box]:
    top_hz = min(found.sample_rate, sheet.info.sample_rate) / 2
    for event in found.events:
        yield Box(
            event.start, event.end, event.label, None, top_hz, sheet.channel, name, event.confidence
        )


def write_table(sheet: Sheet, results: Iterable[Found]) -> None:
    width = max(len(printable(label)) for label in [*sheet.info.labels, UNKNOWN])
    print(f"{'start':>9}  {'end':>9}  {'label':{width}}  confidence  path", file=sheet.file)
    for found in results:
        for event in found.events:
            time = found.time_of(event)
            print(
                f"{event.start:9.2f}  {event.end:9.2f}  {printable(event.label):{width}}  "
                f"{event.confidence:10.2f}  {printable(found.path)}"
                + (f"  {time:%Y-%m-%d %H:%M:%S}" if time else ""),
                file=sheet.file,
            )


def write_csv(sheet: Sheet, results: Iterable[Found]) -> None:
    write_rows(sheet.file, [_COLUMNS])
    write_rows(sheet.file, (list(row.values()) for row in _rows(results)))


def write_jsonl(sheet: Sheet, results: Iterable[Found]) -> None:
    for row in _rows(results):
        print(json.dumps(row), file=sheet.file)


def write_raven(sheet: Sheet, results: Iterable[Found]) -> None:
    starts_s: dict[str, float] = {}

    def boxes() -> Iterator[Box]:
        elapsed_s = 0.0
        for found in results:
            name = os.path.abspath(found.path)
            starts_s[name] = elapsed_s
            elapsed_s += found.duration_s
            yield from _boxes(sheet, found, name)

    raven.write(sheet.file, boxes(), 0, starts_s if sheet.is_combined else None)


def write_audacity(sheet: Sheet, results: Iterable[Found]) -> None:
    audacity.write(sheet.file, (box for found in results for box in _boxes(sheet, found, "")))


def write_dcase(sheet: Sheet, results: Iterable[Found]) -> None:
    quiet: list[str] = []

    def boxes() -> Iterator[Box]:
        for found in results:
            quiet.extend([] if found.events else [found.path])
            yield from _boxes(sheet, found, found.path)

    dcase.write(sheet.file, boxes(), quiet)


FORMATS: dict[str, tuple[Callable[[Sheet, Iterable[Found]], None], str]] = {
    "table": (write_table, ".txt"),
    "csv": (write_csv, ".csv"),
    "jsonl": (write_jsonl, ".jsonl"),
    "raven": (write_raven, ".selections.txt"),
    "audacity": (write_audacity, ".labels.txt"),
    "dcase": (write_dcase, ".tsv"),
}
"""Each one's writer, and the suffix of its file for one recording."""
