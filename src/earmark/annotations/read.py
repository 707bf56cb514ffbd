"""Reading one annotation file without its audio."""

from dataclasses import dataclass, field
from pathlib import Path

from earmark.annotations.box import Box
from earmark.datasets.formats import read_label_file
from earmark.datasets.formats.base import FileLabels
from earmark.datasets.options import UNITS_PER_SECOND, DataOptions
from earmark.errors import EarmarkError
from earmark.files import PathLike
from earmark.tables.read import read_sheets


@dataclass(frozen=True)
class Annotations:
    """What an annotation file holds. Recordings are named as the file spells them."""

    boxes: list[Box]
    """One for each event and label, in the order of the file."""
    without_events: list[str] = field(default_factory=list)
    """Recordings that were annotated and hold no event."""
    clip_labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Labels of whole recordings."""


def read_annotations(
    path: PathLike, *, label_column: str | None = None, encoding: str | None = None
) -> Annotations:
    """Read a file of timed events, in any format that `earmark check` reads.

    Args:
        path: The file.
        label_column: The column, tier or tag of the labels, if the file has several.
        encoding: The code page, if the text is not Unicode.

    Returns:
        One box for each event and label, in seconds as the file gives them.

    Raises:
        EarmarkError: The file is faulty, or holds no timed events in a known format.
    """
    path = Path(path)
    found = read_label_file(path, DataOptions(label_column=label_column, encoding=encoding))
    if found is None and not read_sheets(path, encoding):
        return Annotations([])
    if found is None or not _is_event_list(found):
        raise EarmarkError(f"{path}: not a list of timed events in a known format.")
    if "label" in found.lacks:
        raise found.lacks["label"]
    if found.time_unit == "samples":
        raise EarmarkError(f"{path}: its times count samples. Give them in seconds.")
    per_second = UNITS_PER_SECOND[found.time_unit]
    shift = any(entry.channel == 0 for entry in found.entries)
    boxes = [
        Box(
            entry.times[0] / per_second,
            entry.times[1] / per_second,
            label,
            *entry.band_hz,
            None if entry.channel is None else entry.channel + shift,
            entry.file,
            entry.confidence,
            entry.end_file,
        )
        for entry in found.entries
        if entry.times and not entry.is_assumed
        for label in entry.labels or [""]
    ]
    whole = {e.file: e.labels for e in found.entries if e.file and not e.times}
    with_events = {box.file for box in boxes}
    quiet = [name for name, labels in whole.items() if not labels and name not in with_events]
    return Annotations(boxes, quiet, {name: labels for name, labels in whole.items() if labels})


def _is_event_list(found: FileLabels) -> bool:
    return found.in_editor_time or "start" in found.columns or any(e.times for e in found.entries)
