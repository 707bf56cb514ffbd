"""Label Studio's exports: JSON, JSON-MIN, CSV, TSV, and the files that it syncs to storage."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.fields import valid_times
from earmark.tables.header import has_audio_suffix

NAME = "Label Studio export"
_UPLOAD_PREFIX = re.compile(r".*\bupload/(?:\d+/)?[0-9a-f]{8}-")
_BOOKKEEPING = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"}
_LABEL_FIELDS = ("labels", "taxonomy", "choices")
_Values = list[tuple[str, dict[str, Any]]]
"""One person's work on one task: each result's control, and its value."""


def matches(file: LabelFile) -> bool:
    """Return whether the file has Label Studio's tasks, or the columns of its flat exports."""
    return _is_nested(file) or file.table.has("annotator", "annotation_id", "lead_time")


def read(file: LabelFile) -> FileLabels:
    """Read regions and whole recordings' choices, but not cancelled work or predictions."""
    work = list(_nested(file) if _is_nested(file) else _flat(file))
    results = [result for _, _, values in work for result in values if _labels(result[1])]
    timed = {control for control, value in results if "start" in value}
    # A control that draws regions comes before one that only describes them, such as a quality.
    drawn = {control for control, value in results if "labels" in value}
    is_chosen = "label" in file.chosen_columns
    names = [
        control for control, _ in results if is_chosen or control in (drawn or timed or {control})
    ]
    chosen = file.choose_label_fields(names, "control")
    if timed and not is_chosen:
        chosen += file.choose_label_fields((c for c, _ in results if c not in timed), "control")
    found = FileLabels(
        [], columns={"label": "+".join(dict.fromkeys(chosen))}, has_exact_labels=True
    )
    found.unused_columns = sorted({c for _, _, values in work for c, _ in values} - set(chosen))
    found.in_editor_time = True
    for name, rater, values in work:
        own = [value for control, value in values if control in chosen]
        regions = [
            Entry(name, _labels(value), valid_times(value["start"], value["end"]))
            for value in own
            if "start" in value
        ]
        choices = tuple(label for value in own for label in _labels(value))
        # Where clips are given a choice, one that got none is unlabelled and not background.
        if regions or choices or timed or not results:
            found.entries += regions or [Entry(name, choices, rater=rater)]
    return found


def _tasks(file: LabelFile) -> list[Any]:
    return file.json if isinstance(file.json, list) else [file.json]


def _is_nested(file: LabelFile) -> bool:
    first = next(iter(_tasks(file)), None)
    keys = first.keys() if isinstance(first, dict) else set()
    return {"data", "annotations"} <= keys or {"task", "result"} <= keys


def _nested(file: LabelFile) -> Iterator[tuple[str, str, _Values]]:
    for item in _tasks(file):
        task, annotations = (
            (item["task"], [item]) if "result" in item else (item, item["annotations"])
        )
        finished = [done for done in annotations if not done.get("was_cancelled")]
        for number, done in enumerate([a for a in finished if a.get("ground_truth")] or finished):
            values = [(r.get("from_name", ""), r["value"]) for r in done["result"] if "value" in r]
            yield _recording(task["data"])[1], str(number), values


def _flat(file: LabelFile) -> Iterator[tuple[str, str, _Values]]:
    for row in file.table.body:
        record = dict(zip(file.table.header.cells, row.cells, strict=False))
        if not record.get("annotation_id"):
            continue
        audio_field, name = _recording(record)
        values: _Values = []
        for control, cell in record.items():
            if cell and control not in {*_BOOKKEEPING, audio_field}:
                # A single choice is written as its bare text.
                parsed = json.loads(cell) if cell[0] in "[{" else cell
                items = parsed if isinstance(parsed, list) else [parsed]
                values += [(control, v if isinstance(v, dict) else {"choices": [v]}) for v in items]
        yield name, record["annotation_id"], values


def _labels(value: dict[str, Any]) -> tuple[str, ...]:
    """Of a path through a taxonomy, the last name is the label."""
    listed = (label for field in _LABEL_FIELDS for label in value.get(field, []))
    return tuple(str(label[-1] if isinstance(label, list) else label) for label in listed)


def _recording(fields: dict[str, Any]) -> tuple[str, str]:
    """The field that holds the audio's address, and the file's name from before its upload."""
    for field, address in fields.items():
        local = str(address).partition("?d=")[2] or str(address).partition("?")[0]
        if has_audio_suffix(name := _UPLOAD_PREFIX.sub("", unquote(local))):
            return field, name
    raise ValueError("a task names no audio file")
