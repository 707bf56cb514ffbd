"""The JSON of the soundevent package (AOEF), in which Whombat exports annotation projects."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from earmark.datasets.formats.base import Band, Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.fields import valid_times

NAME = "soundevent (Whombat) file"
_LABEL_KEYS = ("species", "scientific name", "dwc:scientificName", "label", "class")
_MODEL_COLLECTIONS = ("prediction_set", "model_run", "evaluation")


def matches(file: LabelFile) -> bool:
    """Return whether the document holds a soundevent collection."""
    data = file.json.get("data") if isinstance(file.json, dict) else None
    return isinstance(data, dict) and "collection_type" in data


def read(file: LabelFile) -> FileLabels:
    """Read the tagged events, or else clips or recordings. Only completed clips give background."""
    data = file.json["data"]
    if data["collection_type"] in _MODEL_COLLECTIONS:
        return FileLabels([], is_model_output=True, is_foreign_output=True)
    recordings, clips, events, annotations = (
        {item["uuid"]: item for item in data.get(name) or []}
        for name in ("recordings", "clips", "sound_events", "sound_event_annotations")
    )
    tags = {tag["id"]: tag for tag in data.get("tags") or []}
    annotated_clips = data.get("clip_annotations") or []
    tagged = annotations.values() or annotated_clips or recordings.values()
    keys = [tags[tag]["key"] for item in tagged for tag in item.get("tags") or []]
    chosen = file.choose_label_fields(keys, "tag", _LABEL_KEYS)
    found = FileLabels([], columns={"label": "+".join(chosen)}, in_editor_time=True)
    found.unused_columns = sorted({tag["key"] for tag in tags.values()} - set(chosen))

    def labels_of(item: dict[str, Any]) -> tuple[str, ...]:
        return tuple(tags[n]["value"] for n in item.get("tags") or [] if tags[n]["key"] in chosen)

    def add(uuid: str, labels: tuple[str, ...], times: tuple[float, float], band: Band) -> None:
        # The file holds real times, and the audio may be stored slowed down.
        expansion = recordings[uuid].get("time_expansion") or 1
        low, high = (hz and hz / expansion for hz in band)
        start, end = (time * expansion for time in times)
        found.entries.append(
            Entry(recordings[uuid]["path"], labels, valid_times(start, end), (low, high))
        )

    if not annotated_clips:
        listed = (Entry(one["path"], labels_of(one)) for one in recordings.values())
        found.entries = [entry for entry in listed if entry.labels]
    unfinished = {task["clip"] for task in data.get("tasks") or [] if not _is_finished(task)}
    finished: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for annotated in annotated_clips:
        clip = clips[annotated["clip"]]
        uuid, times = clip["recording"], (clip["start_time"], clip["end_time"])
        own = [annotations[n] for n in annotated.get("sound_events") or []]
        for annotation in own:
            add(
                uuid, labels_of(annotation), *_bounds(events[annotation["sound_event"]]["geometry"])
            )
        if not own and (labels := labels_of(annotated)):
            add(uuid, labels, times, (None, None))
        if own or labels_of(annotated) or clip["uuid"] not in unfinished:
            finished[uuid] += [] if clip["uuid"] in unfinished else [times]
    for uuid, covered in finished.items():
        found.entries.append(Entry(recordings[uuid]["path"]))
        for gap in _gaps(covered, recordings[uuid]["duration"]):
            add(uuid, ("?",), gap, (None, None))
    if unfinished:
        found.notes.append(
            f"{file.path}: clips that are not marked as completed give no background."
        )
    return found


def _is_finished(task: dict[str, Any]) -> bool:
    states = {badge["state"] for badge in task.get("status_badges") or []}
    return "rejected" not in states and bool(states & {"completed", "verified"})


def _bounds(geometry: dict[str, Any]) -> tuple[tuple[float, float], Band]:
    """The times and the band that enclose a geometry."""
    kind, coordinates = geometry["type"], geometry["coordinates"]
    if kind == "TimeStamp":
        return (coordinates, coordinates), (None, None)
    if kind == "TimeInterval":
        return (coordinates[0], coordinates[1]), (None, None)
    # All other geometries, however deeply nested, alternate between a time and a frequency.
    while isinstance(coordinates[0], list):
        coordinates = [inner for outer in coordinates for inner in outer]
    times, frequencies = coordinates[0::2], coordinates[1::2]
    return (min(times), max(times)), (min(frequencies), max(frequencies))


def _gaps(covered: list[tuple[float, float]], duration_s: float) -> Iterator[tuple[float, float]]:
    reach_s = 0.0
    for start_s, end_s in [*sorted(covered), (duration_s, duration_s)]:
        if start_s > reach_s + 1e-3:
            yield reach_s, start_s
        reach_s = max(reach_s, end_s)
