"""BatDetect2's JSON annotations: one object for a recording, or an array of them."""

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import valid_times
from earmark.datasets.labels import NO_CLASS

NAME = "BatDetect2 annotation file"
_BOUNDS = ("start_time", "end_time", "low_freq", "high_freq")
# BatDetect2 learns from neither a call that has no class yet nor a sound that is no bat.
_NOT_CLASSES: dict[str, tuple[str, ...]] = {"": (), "Not Bat": (NO_CLASS,)}


def matches(file: LabelFile) -> bool:
    """Return whether the first object has BatDetect2's fields."""
    first = next(iter(file.records), None)
    return isinstance(first, dict) and {"id", "annotation", "annotated"} <= first.keys()


def read(file: LabelFile) -> FileLabels:
    """Read the calls of each recording that is marked as annotated and has no issues."""
    field = file.chosen_columns.get("label", "class")
    found = FileLabels([], columns={"label": field}, in_editor_time=True)
    for recording in file.records:
        calls, expansion = recording["annotation"], float(recording.get("time_exp", 1))
        is_scored = any("det_prob" in call for call in calls)
        is_generated = is_scored or recording.get("notes") == "Automatically generated."
        found.is_model_output |= is_generated and not recording["annotated"]
        if recording.get("issues") or not (recording["annotated"] or found.is_model_output):
            found.notes.append(
                f"{file.path}: left out {recording['id']}, which is unfinished or has issues."
            )
            continue
        found.entries.append(Entry(recording["id"]))
        for call in calls:
            # The file holds real times, and the audio may be stored slowed down.
            start_s, end_s, low_hz, high_hz = (float(call[name]) for name in _BOUNDS)
            times = valid_times(start_s * expansion, end_s * expansion)
            band = low_hz / expansion, high_hz / expansion
            label = str(call[field]).strip()
            labels = _NOT_CLASSES.get(label, (label,))
            found.entries.append(Entry(recording["id"], labels, times, band))
    found.is_foreign_output = found.is_model_output
    calls = [call for recording in file.records for call in recording["annotation"]]
    found.unused_columns = sorted({name for call in calls for name in call} - {field, *_BOUNDS})
    return found
