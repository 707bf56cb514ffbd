"""AudioSet's lists of 10 s segments and of strong labels, for clips that are already cut."""

from pathlib import Path

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.fields import read_times
from earmark.datasets.split_names import split_in_name
from earmark.tables.read import Row, find_column, read_sheets

NAME = "AudioSet list"
_CLASS_LISTS = ("class_labels_indices.csv", "mid_to_display_name.tsv")


def matches(file: LabelFile) -> bool:
    """Return whether the table has the columns of either list."""
    is_strong = file.table.has("segment_id", "start_time_seconds", "end_time_seconds", "label")
    return is_strong or file.table.has("YTID", "start_seconds", "end_seconds", "positive_labels")


def read(file: LabelFile) -> FileLabels:
    """Read the labels under their display names, if a list of those is beside the file."""
    table, metadata = file.table, {"split": split_in_name(file.path.stem)}
    found = FileLabels([], has_exact_labels=True)
    found.companions = [
        path for name in _CLASS_LISTS if (path := file.path.with_name(name)).is_file()
    ]
    names = {mid: name for path in found.companions for mid, name in _class_names(path)}
    present = find_column(table.header, ["present"])
    for row in table.body:
        labels = tuple(names.get(mid, mid) for mid in map(str.strip, row[3].split(",")))
        if table.has("YTID"):
            video, (start_s, end_s), times = row[0], read_times(row, 1, 2), None
        else:
            video, _, start_ms = row[0].rpartition("_")
            start_s, end_s, times = (
                int(start_ms) / 1000,
                int(start_ms) / 1000 + 10,
                read_times(row, 1, 2),
            )
        if row[present] == "NOT_PRESENT":
            labels = tuple(f"-{label}" for label in labels)
        name = _clip_name(file, row, video, start_s, end_s)
        found.entries.append(Entry(name, labels, times, metadata=metadata, row=row))
    found.columns = {"path": table.header[0].lstrip("# "), "label": table.header[3]}
    if table.has("YTID"):
        # These times are positions in the videos.
        found.unused_columns = table.header.cells[1:3]
    return found


def _class_names(path: Path) -> list[tuple[str, str]]:
    """Both lists end each row with a class's id and its name."""
    rows = (row.cells for sheet in read_sheets(path) for row in sheet)
    return [(cells[-2], cells[-1]) for cells in rows if len(cells) > 1]


def _clip_name(file: LabelFile, row: Row, video: str, start_s: float, end_s: float) -> str:
    """Each download script names the clips in its own way."""
    endings = ["", f"_{start_s:.3f}_{end_s:.3f}", f"_{start_s:g}_{end_s:g}", f"_{start_s:g}"]
    endings += [f"_{1000 * start_s:.0f}", f"_{1000 * start_s:.0f}_{1000 * end_s:.0f}"]
    names = (prefix + video + ending for ending in endings for prefix in ("", "Y"))
    return next(filter(file.locator.has, names), row[0]) if file.locator else row[0]
