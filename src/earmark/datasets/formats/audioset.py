"""AudioSet's lists of 10 s segments and of strong labels, for clips that are already cut."""

from pathlib import Path

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import read_times
from earmark.datasets.split_names import split_in_name
from earmark.tables.read import read_sheets

NAME = "AudioSet list"
_SEGMENTS = ("YTID", "start_seconds", "end_seconds", "positive_labels")
_STRONG = ("segment_id", "start_time_seconds", "end_time_seconds", "label")
_SEGMENT_S = 10
_CLASS_LISTS = ("class_labels_indices.csv", "mid_to_display_name.tsv")


def matches(file: LabelFile) -> bool:
    """Return whether `file` has the columns of either list."""
    return file.table.has(*_SEGMENTS) or file.table.has(*_STRONG)


def read(file: LabelFile) -> FileLabels:
    """Read the labels of `file` under their display names, if a list of those is beside it."""
    header, is_strong = file.table.header, file.table.has(*_STRONG)
    clip, start, end, label = map(file.table.column, _STRONG if is_strong else _SEGMENTS)
    present, metadata = file.table.find("present"), {"split": split_in_name(file.path.stem)}
    found = FileLabels([], has_exact_labels=True)
    found.columns = {"path": header[clip].lstrip("# "), "label": header[label]}
    # A segment's times are its position in the video.
    used = {clip, label, present, *((start, end) if is_strong else ())}
    found.unused_columns = [name for c, name in enumerate(header.cells) if name and c not in used]
    found.companions = [
        path for name in _CLASS_LISTS if (path := file.path.with_name(name)).is_file()
    ]
    names = {mid: name for path in found.companions for mid, name in _class_names(path)}
    # The download has the same events again, cut into frames of 960 ms.
    found.companions.append(file.path.with_stem(f"{file.path.stem}_framed_posneg"))
    for row in file.table.body:
        if not row[label]:
            continue  # A footer or a remark.
        form = "-{}" if row[present] == "NOT_PRESENT" else "{}"
        mids = map(str.strip, row[label].split(","))
        labels = tuple(form.format(names.get(mid, mid)) for mid in mids)
        times = read_times(row, start, end)
        video, segment_s = _segment(row[clip]) if is_strong else (row[clip], times)
        name = _clip_name(file, video, *segment_s) or row[clip]
        found.entries.append(
            Entry(name, labels, times if is_strong else None, metadata=metadata, row=row)
        )
    return found


def _segment(segment_id: str) -> tuple[str, tuple[float, float]]:
    """A segment's id is its video's, and its start there in milliseconds."""
    video, _, start_ms = segment_id.rpartition("_")
    return video, (int(start_ms) / 1000, int(start_ms) / 1000 + _SEGMENT_S)


def _class_names(path: Path) -> list[tuple[str, str]]:
    """Both lists end each row with a class's id and its name."""
    rows = (row.cells for sheet in read_sheets(path) for row in sheet)
    return [(cells[-2], cells[-1]) for cells in rows if len(cells) > 1]


def _clip_name(file: LabelFile, video: str, start_s: float, end_s: float) -> str | None:
    """Each download script names the clips in its own way."""
    endings = ["", f"_{start_s:.3f}_{end_s:.3f}", f"_{start_s:g}_{end_s:g}", f"_{start_s:g}"]
    endings += [f"_{1000 * start_s:.0f}", f"_{1000 * start_s:.0f}_{1000 * end_s:.0f}"]
    names = (prefix + video + ending for ending in endings for prefix in ("", "Y"))
    return next(filter(file.locator.has, names), None) if file.locator else None
