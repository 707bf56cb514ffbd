"""Label Studio's exports: JSON, JSON-MIN, CSV, TSV, and the files that it syncs to storage."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import unquote

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import valid_times
from earmark.datasets.formats.common.metadata import (
    read_metadata,
    with_metadata_roles,
    with_source_roles,
)
from earmark.tables.columns import Table
from earmark.tables.header import has_audio_suffix
from earmark.tables.read import Row, header_key, rows_of_records

NAME = "Label Studio export"
_UPLOAD_PREFIX = re.compile(r".*\bupload/(?:\d+/)?[0-9a-f]{8}-")
_BOOKKEEPING = re.compile(
    r"id|annotationid|annotator|createdat|updatedat|leadtime|agreement|history"
)
_LABEL_FIELDS = ("labels", "taxonomy", "choices")


class _Annotation(NamedTuple):
    """One person's work on one task."""

    task: Row
    values: list[tuple[str, dict[str, Any]]]
    """Each result's control, and its value."""


def matches(file: LabelFile) -> bool:
    """Return whether `file` has Label Studio's tasks, or the columns of its flat exports."""
    return _is_nested(file) or file.table.has("annotator", "annotation_id", "lead_time")


def read(file: LabelFile) -> FileLabels:
    """Read regions and whole recordings' choices, but not cancelled work or predictions."""
    tasks, work = _nested(file) if _is_nested(file) else _flat(file)
    tasks = with_metadata_roles(file, tasks)
    controls = list(dict.fromkeys(control for one in work for control, _ in one.values))
    chosen = _label_controls(file, work, {*tasks.names().values()})
    tasks = with_source_roles(file, tasks, chosen)
    found = FileLabels([], in_editor_time=True, has_exact_labels=True)
    found.columns = {"label": "+".join(chosen)} | tasks.names()
    has_regions = any("start" in value for one in work for _, value in one.values)
    used = {*chosen, *found.columns.values(), *_bookkeeping(tasks.header)}
    for rater, (task, values) in enumerate(work):
        column, name = _recording(task)
        used.add(tasks.header[column])
        metadata = read_metadata(task, tasks)
        own = [value for control, value in values if control in chosen]
        regions = [
            Entry(name, _labels(v), valid_times(v["start"], v["end"]), metadata=metadata)
            for v in own
            if "start" in v
        ]
        choices = tuple(label for value in own for label in _labels(value))
        # Where clips are given a choice, one that got none is unlabelled and not background.
        if regions or choices or has_regions or not chosen:
            found.entries += regions or [Entry(name, choices, rater=str(rater), metadata=metadata)]
    found.unused_columns = sorted({*controls, *filter(None, tasks.header.cells)} - used)
    return found


def _label_controls(file: LabelFile, work: list[_Annotation], metadata: set[str]) -> list[str]:
    by_annotation = [[(c, v) for c, v in one.values if _labels(v)] for one in work]
    results = [result for own in by_annotation for result in own]
    timed = {control for control, value in results if "start" in value}
    if "label" in file.chosen_columns or not timed:
        return file.choose_label_fields((c for c, _ in results if c not in metadata), "control")
    # A control that draws regions comes before one that only describes them, such as a quality.
    drawn = {control for control, value in results if "labels" in value}
    # Likewise, a choice that is made beside regions describes their recording.
    beside = {c for own in by_annotation if any(c in timed for c, _ in own) for c, _ in own}
    return [
        *file.choose_label_fields(sorted(drawn or timed), "control", preferred=()),
        *file.choose_label_fields((c for c, _ in results if c not in beside), "control"),
    ]


def _is_nested(file: LabelFile) -> bool:
    first = next(iter(file.records), None)
    keys = first.keys() if isinstance(first, dict) else set()
    return {"data", "annotations"} <= keys or {"task", "result"} <= keys


def _nested(file: LabelFile) -> tuple[Table, list[_Annotation]]:
    data, results = [], []
    for item in file.records:
        is_synced = "result" in item
        annotations = [item] if is_synced else item["annotations"]
        finished = [done for done in annotations if not done.get("was_cancelled")]
        for done in [one for one in finished if one.get("ground_truth")] or finished:
            data.append((item["task"] if is_synced else item)["data"])
            valued = (result for result in done["result"] if "value" in result)
            results.append([(result.get("from_name", ""), result["value"]) for result in valued])
    header, *body = rows_of_records(data, file.path)
    return Table(header, body, {}), list(map(_Annotation, body, results, strict=True))


def _flat(file: LabelFile) -> tuple[Table, list[_Annotation]]:
    header, work = file.table.header, []
    bookkeeping = _bookkeeping(header)
    for row in file.table.body:
        record = dict(zip(header.cells, row.cells, strict=False))
        if not row[file.table.column("annotation_id")]:
            continue
        work.append(annotation := _Annotation(row, []))
        others = {*bookkeeping, header[_recording(row)[0]]}
        for control in (name for name in record if name not in others):
            # A single choice is written as its bare text, and so are the task's own fields.
            cell = record[control]
            parsed = json.loads(cell) if cell.startswith(("[{", '["', "[]", "{")) else cell
            for item in filter(None, parsed if isinstance(parsed, list) else [parsed]):
                value = item if isinstance(item, dict) else {"choices": [item]}
                annotation.values.append((control, value))
    return Table(header, [one.task for one in work], {}), work


def _bookkeeping(header: Row) -> set[str]:
    return {name for name in header.cells if _BOOKKEEPING.fullmatch(header_key(name))}


def _labels(value: dict[str, Any]) -> tuple[str, ...]:
    """Of a path through a taxonomy, the last name is the label."""
    listed = (label for field in _LABEL_FIELDS for label in value.get(field, []))
    return tuple(str(label[-1] if isinstance(label, list) else label) for label in listed)


def _recording(task: Row) -> tuple[int, str]:
    """The column that holds the audio's address, and the file's name from before its upload."""
    for column, address in enumerate(task.cells):
        local = address.partition("?d=")[2] or address.partition("?")[0]
        if has_audio_suffix(name := _UPLOAD_PREFIX.sub("", unquote(local))):
            return column, name
    raise ValueError("a task names no audio file")
