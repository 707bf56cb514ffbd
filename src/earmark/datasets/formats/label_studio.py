"""Label Studio's JSON export (read only)."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from earmark.audio.find import is_audio
from earmark.datasets.formats.box import Annotations, Box
from earmark.errors import EarmarkError

_UPLOAD = re.compile(r".*\bupload/(?:\d+/)?[0-9a-f]{8}-")


def is_export(document: Any) -> bool:
    return isinstance(document, list) and any(
        isinstance(task, dict) and {"data", "annotations"} <= task.keys() for task in document[:1]
    )


def read(tasks: Any, source: Path) -> Annotations:
    found = Annotations([])
    for number, task in enumerate(tasks, 1):
        try:
            _read_task(task, found)
        except (KeyError, TypeError, ValueError, AttributeError, StopIteration) as error:
            raise EarmarkError(
                f"{source}, task {number}: not an audio task with valid regions ({error!r}). "
                "Export the project as JSON, not JSON-MIN."
            ) from error
    return found


def _read_task(task: dict[str, Any], found: Annotations) -> None:
    finished = [done for done in task["annotations"] if not done.get("was_cancelled")]
    if not finished:
        return
    file = next(name for value in task["data"].values() if is_audio(Path(name := _name(value))))
    values = [result.get("value", {}) for done in finished for result in done["result"]]
    boxes = [
        Box(float(value["start"]), float(value["end"]), label, file=file)
        for value in values
        if "labels" in value
        for label in value["labels"] or [""]
    ]
    if not all(0 <= box.start_s <= box.end_s < float("inf") for box in boxes):
        raise ValueError("a region ends before it starts")
    choices = [
        name for value in values if "start" not in value for name in value.get("choices", [])
    ]
    found.boxes.extend(dict.fromkeys(boxes))
    if choices and not boxes:
        found.clip_labels[file] = tuple(dict.fromkeys(choices))
    elif not boxes:
        found.without_events.append(file)


def _name(address: object) -> str:
    text = str(address)
    local = text.partition("?d=")[2] or text.partition("?")[0]
    return _UPLOAD.sub("", unquote(local))
