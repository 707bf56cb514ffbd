"""Annotation files paired with their recordings."""

import functools
from pathlib import Path

from earmark.annotations import Annotations
from earmark.data.clips import Clip
from earmark.data.locate import AudioLocator, recording_name
from earmark.data.source import Source


def read_annotated(found: Annotations, table: Path, locator: AudioLocator) -> Source:
    source = Source()
    namesake = recording_name(table, locator)

    @functools.cache
    def locate(name: str | None) -> Path | None:
        try:
            return locator.locate(name or namesake or "", table)
        except FileNotFoundError:
            missing = f"no such audio file: {name}" if name else "no recording has its name."
            source.failures.append(f"{table}: {missing}")
            return None

    for box in found.boxes:
        if file := locate(box.file):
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
