"""The JSON of the soundevent package (AOEF), in which Whombat exports annotation projects."""

from collections import defaultdict
from typing import Any

from earmark.datasets.formats.base import Band, Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import valid_times
from earmark.datasets.formats.common.metadata import (
    read_metadata,
    with_metadata_roles,
    with_source_roles,
)
from earmark.datasets.windows import gaps
from earmark.tables.columns import Table
from earmark.tables.read import rows_of_records

NAME = "soundevent (Whombat) file"
_LABEL_KEYS = ("species", "scientific name", "dwc:scientificName", "label", "class")
_MODEL_COLLECTIONS = ("prediction_set", "model_run", "evaluation")
_LISTS = ("recordings", "clips", "sound_events", "sound_event_annotations", "sequences",
    "sequence_annotations")  # fmt: skip
_Item = dict[str, Any]
_Tags = list[tuple[str, str]]
"""The key and the value of each tag."""


class _Collection:
    """The lists of a document, whose items refer to each other by their ids."""

    def __init__(self, data: _Item) -> None:
        self.items = {name: {one["uuid"]: one for one in data.get(name) or []} for name in _LISTS}
        self._tags = {tag["id"]: (tag["key"], tag["value"]) for tag in data.get("tags") or []}

    def tags(self, item: _Item) -> _Tags:
        """Return the tags of a recording or an annotation."""
        return [self._tags[number] for number in item.get("tags") or []]

    def events(self, annotated_clip: _Item) -> dict[str, _Tags]:
        """Return the tags of each event of a clip, with those of the sequences that it is in."""
        events: dict[str, _Tags] = defaultdict(list)
        for uuid in annotated_clip.get("sound_events") or []:
            annotation = self.items["sound_event_annotations"][uuid]
            events[annotation["sound_event"]] += self.tags(annotation)
        for uuid in annotated_clip.get("sequences") or []:
            annotation = self.items["sequence_annotations"][uuid]
            for event in self.items["sequences"][annotation["sequence"]]["sound_events"]:
                events[event] += self.tags(annotation)
        return events


def matches(file: LabelFile) -> bool:
    """Return whether the document holds a soundevent collection."""
    data = file.json.get("data") if isinstance(file.json, dict) else None
    return isinstance(data, dict) and "collection_type" in data


def read(file: LabelFile) -> FileLabels:
    """Read the tagged events, or else clips or recordings. Only completed clips give background."""
    data = file.json["data"]
    if data["collection_type"] in _MODEL_COLLECTIONS:
        return FileLabels([], is_model_output=True, is_foreign_output=True)
    collection = _Collection(data)
    recordings = collection.items["recordings"]
    clips = [(one, collection.events(one)) for one in data.get("clip_annotations") or []]
    tagged = (
        [tags for _, events in clips for tags in events.values()]
        or [collection.tags(annotated) for annotated, _ in clips]
        or map(collection.tags, recordings.values())
    )
    keys = (key for tags in tagged for key, _ in tags)
    chosen = file.choose_label_fields(keys, "tag", _LABEL_KEYS)
    columns, metadata = _recording_tags(file, collection, chosen)
    found = FileLabels([], in_editor_time=True, has_exact_labels=True)
    found.columns = {"label": "+".join(chosen), **columns}
    used = {*chosen, *columns.values()}
    found.unused_columns = sorted({tag["key"] for tag in data.get("tags") or []} - used)

    def labels_of(tags: _Tags) -> tuple[str, ...]:
        return tuple(dict.fromkeys(value for key, value in tags if key in chosen))

    def add(
        uuid: str,
        labels: tuple[str, ...] = (),
        times: tuple[float, float] | None = None,
        band: Band = (None, None),
    ) -> None:
        # The file holds real times, and the audio may be stored slowed down.
        expansion = recordings[uuid].get("time_expansion") or 1
        low, high = (hz and hz / expansion for hz in band)
        times = times and valid_times(times[0] * expansion, times[1] * expansion)
        path = recordings[uuid]["path"]
        found.entries.append(Entry(path, labels, times, (low, high), metadata=metadata[uuid]))

    for uuid, recording in () if clips else recordings.items():
        if labels := labels_of(collection.tags(recording)):
            add(uuid, labels)
    unfinished = {task["clip"] for task in data.get("tasks") or [] if not _is_finished(task)}
    finished: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for annotated, events in clips:
        clip = collection.items["clips"][annotated["clip"]]
        uuid, times = clip["recording"], (clip["start_time"], clip["end_time"])
        for event, tags in events.items():
            add(
                uuid, labels_of(tags), *_bounds(collection.items["sound_events"][event]["geometry"])
            )
        boxed = {label for tags in events.values() for label in labels_of(tags)}
        labels = labels_of(collection.tags(annotated))
        if labels and not events:
            add(uuid, labels, times)
        elif not boxed.issuperset(labels):
            unfinished.add(clip["uuid"])  # A class that has no box may be anywhere in the clip.
        if events or labels or clip["uuid"] not in unfinished:
            finished[uuid] += [] if clip["uuid"] in unfinished else [times]
    for uuid, covered in finished.items():
        add(uuid)
        for gap in gaps(covered, recordings[uuid]["duration"]):
            add(uuid, ("?",), gap)
    if unfinished:
        found.notes.append(
            f"{file.path}: clips that are not completed, or have a class without a box, give no "
            "background."
        )
    return found


def _recording_tags(
    file: LabelFile, collection: _Collection, labels: list[str]
) -> tuple[dict[str, str], dict[str, _Item]]:
    """The keys, such as `site`, that count as a table's columns, and each recording's metadata."""
    recordings = collection.items["recordings"]
    records = [dict(collection.tags(recording)) for recording in recordings.values()]
    header, *body = rows_of_records(records, file.path)
    table = Table(header, body, {}).ignoring(labels)
    table = with_source_roles(file, with_metadata_roles(file, table))
    metadata = (read_metadata(row, table) for row in body)
    return table.names(), dict(zip(recordings, metadata, strict=True))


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
