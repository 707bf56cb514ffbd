"""Annotation files paired with their recordings."""

import functools
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from earmark.audio.decode import open_recording
from earmark.audio.editor_time import EditorTime
from earmark.datasets.clips import Clip
from earmark.datasets.formats.box import Annotations, Box
from earmark.datasets.locate import AudioLocator, recording_name
from earmark.datasets.raw_labels import RawLabels

_ROUNDING_S = 1e-3


def read_annotated(found: Annotations, table: Path, locator: AudioLocator) -> RawLabels:
    """Place annotations in their recordings.

    Args:
        found: What the annotation file holds.
        table: That file. Boxes that name no recording belong to the one that it is named after.
        locator: Finds the recordings.

    Returns:
        The boxes, with one that runs across two files cut in two, and what could not be placed.
    """
    source, editor_time = RawLabels(), functools.cache(_editor_time)
    namesake = recording_name(table, locator)

    @functools.cache
    def locate(name: str | None) -> Path | None:
        try:
            return locator.locate(name or namesake or "", table)
        except FileNotFoundError:
            missing = f"no such audio file: {name}" if name else "no recording has its name."
            source.failures.append(f"{table}: {missing}")
            return None

    by_file: dict[Path, list[Box]] = defaultdict(list)
    for box in found.boxes:
        if not (file := locate(box.file)):
            continue
        by_file[file].append(box := _in_real_time(box, editor_time(file)))
        if box.end_file and (end_file := locate(box.end_file)):
            edge_s = _duration_up_to(box.end_s, file)
            by_file[file][-1], rest_s = replace(box, end_s=edge_s), box.end_s - edge_s
            if rest_s > _duration_up_to(rest_s, end_file) + _ROUNDING_S:
                source.failures.append(
                    f"{table}: the selection at {box.start_s:g} s of {file.name} runs across more "
                    "than two files. Split it."
                )
            elif rest_s > _ROUNDING_S:
                by_file[end_file].append(replace(box, start_s=0.0, end_s=rest_s))
    for file, boxes in by_file.items():
        first_s = min(box.start_s for box in boxes)
        # Such a table says nothing about this recording, which must not become background.
        if _duration_up_to(first_s + 1, file) <= first_s:
            source.failures.append(
                f"{table}: every event starts after the end of {file.name}. A Raven table over a "
                "sequence of files needs the measurements 'Begin File' and 'File Offset (s)'."
            )
            continue
        for box in boxes:
            label = box.label or "?"
            source.boxes.append(Clip(file, (label,), None, box.start_s, box.end_s, box.channel))
            source.complete.append(Clip(file, ()))
            if box.high_hz:
                source.bands_hz.append((box.label, box.low_hz or 0.0, box.high_hz))
    names_nothing = not (found.boxes or found.without_events or found.clip_labels)
    quiet: list[str | None] = [None] if names_nothing else [*found.without_events]
    source.complete += [Clip(file, ()) for name in quiet if (file := locate(name))]
    for name, labels in found.clip_labels.items():
        if file := locate(name):
            source.clips.append(Clip(file, labels))
    return source


def _editor_time(path: Path) -> EditorTime:
    try:
        with open_recording(path) as recording:
            return recording.editor_time
    except Exception:  # The file is reported when it is cut into clips.
        return EditorTime()


def _in_real_time(box: Box, editor: EditorTime) -> Box:
    low_hz, high_hz = (hz and hz * editor.time_expansion for hz in (box.low_hz, box.high_hz))
    start_s, end_s = editor.to_real(box.start_s), editor.to_real(box.end_s)
    return replace(box, start_s=start_s, end_s=end_s, low_hz=low_hz, high_hz=high_hz)


def _duration_up_to(limit_s: float, path: Path) -> float:
    """The recording's length or `limit_s`, whichever is less. No more than that is decoded."""
    try:
        with open_recording(path) as recording:
            recording.skip_to(math.ceil(limit_s * recording.sample_rate))
            for _ in recording.blocks():
                if recording.duration_s >= limit_s:
                    break
            return min(recording.duration_s, limit_s)
    except Exception:
        return limit_s  # The file is reported when it is cut into clips.
