"""Placing the entries of label files on their recordings, and checking them against the audio."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from earmark.datasets.audio_info import AudioInfo
from earmark.datasets.clips import Clip
from earmark.datasets.formats import raven
from earmark.datasets.formats.base import Entry, FileLabels
from earmark.datasets.locate import AudioLocator
from earmark.datasets.options import UNITS_PER_SECOND, DataOptions
from earmark.errors import EarmarkError
from earmark.messages import progress
from earmark.parallel import ordered_map

_ROUNDING_S = 1e-3
# If more of a format's events than this lie after their audio ends, the times were misread.
_MAX_LATE_SHARE = 0.1
# Segments of a fixed length may run past the end of their audio, but not by more than this.
_MAX_OVERRUN_S = 10.0
_TIME_REMEDY = (
    "If the times are not seconds, add --time-unit ms or samples, or convert any other unit. If "
    "they are positions in longer recordings, leave both columns unread with --ignore-column."
)
InfoOf = Callable[[Path], AudioInfo]
_Measure = Callable[[Path], AudioInfo | None]


@dataclass
class PlacedLabels:
    """Labels on recordings, in real seconds, and still as the user spelled them."""

    clips: list[Clip] = field(default_factory=list)
    """Whole files."""
    boxes: list[Clip] = field(default_factory=list)
    """Stretches of longer recordings."""
    complete: list[Clip] = field(default_factory=list)
    """Recordings in which every event is boxed, so that the rest is background."""
    surroundings: list[Clip] = field(default_factory=list)
    """Stretches around reviewed detections, in which the model found nothing else."""
    failures: list[str] = field(default_factory=list)
    """A message for each entry whose recording is missing, or that does not fit it."""

    @property
    def labelled(self) -> list[Clip]:
        """The whole files and the boxes."""
        return self.clips + self.boxes

    def extend(self, other: PlacedLabels) -> None:
        """Append all that `other` holds."""
        for name, listed in vars(other).items():
            getattr(self, name).extend(listed)

    def update_clips(self, change: Callable[[Clip], Clip]) -> None:
        """Replace every clip, box and stretch by `change` of it."""
        for listed in (self.clips, self.boxes, self.complete, self.surroundings):
            listed[:] = map(change, listed)


class _Located(NamedTuple):
    entry: Entry
    path: Path
    end_path: Path | None


def place_labels(
    label_files: dict[Path, FileLabels],
    locator: AudioLocator,
    options: DataOptions,
    info_of: InfoOf,
) -> dict[Path, PlacedLabels]:
    """Find the recording of every entry, and convert its times to real seconds.

    Args:
        label_files: What each label file says.
        locator: Finds the recordings.
        options: May give the unit of the times, or a band that overrides the boxes.
        info_of: Measures a recording, and should remember its results.

    Returns:
        The labels of each file. Missing recordings and impossible events are in their `failures`.

    Raises:
        EarmarkError: A name fits several recordings, or the times or bands do not fit the audio.
    """
    placed = {path: PlacedLabels(failures=[*own.failures]) for path, own in label_files.items()}
    located = {
        path: _locate(path, own, locator, placed[path].failures)
        for path, own in label_files.items()
    }
    timed = list({item.path for items in located.values() for item in items if item.entry.times})
    measure = functools.cache(functools.partial(_measured, info_of))
    list(progress(ordered_map(measure, timed), "Measuring recordings", len(timed)))
    from_zero = {
        own.format for own in label_files.values() if any(e.channel == 0 for e in own.entries)
    }
    by_format: dict[str, list[tuple[Path, Clip]]] = defaultdict(list)
    for path, own in label_files.items():
        first_channel = 0 if own.format in from_zero else 1
        for item in located[path]:
            _place(item, own, first_channel, options, measure, placed[path])
        by_format[own.format] += [(path, box) for box in placed[path].boxes]
    for name, boxes in by_format.items():
        _check_times(boxes, measure, is_raven=name == raven.NAME)
    for path, own in label_files.items():
        _drop_misplaced(path, own, placed[path], measure)
        if not options.band_hz:
            _check_bands(path, own, placed[path], measure)
        # A review of some detections is not a full annotation.
        has_rejections = any(n.startswith("-") for box in placed[path].boxes for n in box.labels)
        own.is_partial |= has_rejections or own.is_model_output or "partial" in path.name.casefold()
    return placed


def _locate(
    table: Path, labels: FileLabels, locator: AudioLocator, failures: list[str]
) -> list[_Located]:
    known: dict[str | None, Path | None] = {}
    absent = locator.in_absent_folders(entry.file for entry in labels.entries if entry.file)

    def find(name: str | None, entry: Entry) -> Path | None:
        if name in known:
            return known[name]
        hints = entry.row.cells if entry.row and name else ()
        try:
            if name in absent:
                raise FileNotFoundError(name)
            path = locator.locate(name or locator.named_after(table) or "", table, hints)
        except FileNotFoundError:
            place = f"{table}, line {entry.row.line}" if entry.row and name else table
            missing = f"no such audio file: {name}" if name else "no recording has its name."
            missing += _partial_match_hint(name, locator)
            failures.append(f"{place}: {missing}")
            path = None
        # A name that several recordings have may mean another of them in the next row.
        if not (path and name and locator.has_namesakes(name)):
            known[name] = path
        return path

    located = [
        _Located(entry, path, find(entry.end_file, entry) if entry.end_file else None)
        for entry in labels.entries
        if (path := find(entry.file, entry))
    ]
    if not located and len(known) > 1:
        first = next(iter(known))
        failures[-len(known) :] = [
            f"{table}: none of its {len(known)} recordings is here, such as {first}"
            f"{_partial_match_hint(first, locator)}. Give their whole file names, add their "
            f"folder to the data, or leave it out with --ignore-file '{table.name}'."
        ]
    return located


def _partial_match_hint(name: str | None, locator: AudioLocator) -> str:
    names = [path.name for path in locator.containing(name or "")[:3]]
    return f" (it is only a part of names such as {', '.join(names)})" if names else ""


def _measured(info_of: InfoOf, path: Path) -> AudioInfo | None:
    try:
        return info_of(path)
    except Exception:  # The file is reported when it is cut into clips.
        return None


def _place(
    item: _Located,
    labels: FileLabels,
    first_channel: int,
    options: DataOptions,
    measure: _Measure,
    placed: PlacedLabels,
) -> None:
    entry = item.entry
    channel = None if entry.channel is None else entry.channel + 1 - first_channel
    clip = Clip(item.path, entry.labels, channel=channel, **entry.metadata)
    if entry.times is None:
        (placed.clips if entry.labels else placed.complete).append(clip)
        return
    (start_s, end_s), (low_hz, high_hz) = entry.times, entry.band_hz
    if info := measure(item.path):
        editor = info.editor_time
        stored_rate = info.sample_rate / editor.time_expansion
        unit = options.time_unit or labels.time_unit
        per_second = UNITS_PER_SECOND.get(unit, stored_rate)
        start_s, end_s = start_s / per_second, end_s / per_second
        if labels.in_editor_time or unit == "samples":
            start_s, end_s = editor.to_real(start_s), editor.to_real(end_s)
        if labels.in_editor_time:
            low_hz, high_hz = (hz and hz * editor.time_expansion for hz in entry.band_hz)
    if entry.is_assumed:
        placed.surroundings.append(replace(clip, start_s=start_s, end_s=end_s, is_assumed=True))
        return
    band_hz = (low_hz or 0.0, high_hz) if high_hz else None
    box = replace(clip, start_s=start_s, end_s=end_s, band_hz=band_hz)
    pieces = [box if box.labels else replace(box, labels=("?",))]
    if item.end_path and info:
        pieces = _across_files(pieces[0], info, item.end_path, measure, placed.failures)
    placed.boxes += pieces
    placed.complete += [Clip(piece.path, (), **entry.metadata) for piece in pieces]


def _across_files(
    box: Clip, info: AudioInfo, next_path: Path, measure: _Measure, failures: list[str]
) -> list[Clip]:
    """Cut a box that ends in the next recording in two."""
    end_s = box.end_s or 0.0
    first, rest_s = replace(box, end_s=min(end_s, info.duration_s)), end_s - info.duration_s
    if (following := measure(next_path)) and rest_s > following.duration_s + _ROUNDING_S:
        failures.append(f"{box}: the selection runs across more than two files. Split it.")
    elif rest_s > _ROUNDING_S:
        return [first, replace(box, path=next_path, start_s=0.0, end_s=rest_s)]
    return [first]


def _is_late(box: Clip, measure: _Measure, overrun_s: float = math.inf) -> bool:
    """Whether it starts after the end of its audio, or ends more than `overrun_s` after it."""
    info = measure(box.path)
    return info is not None and max(box.start_s, (box.end_s or 0) - overrun_s) >= info.duration_s


def _check_times(boxes: list[tuple[Path, Clip]], measure: _Measure, is_raven: bool) -> None:
    late = [(table, box) for table, box in boxes if _is_late(box, measure, _MAX_OVERRUN_S)]
    # Raven's times are seconds for certain, so only the recordings in question are left out.
    if not is_raven and len(late) > max(1, _MAX_LATE_SHARE * len(boxes)):
        raise EarmarkError(
            f"{late[0][0]}: {len(late)} of {len(boxes)} events lie after the end of their audio, "
            f"such as {late[0][1]}. {_TIME_REMEDY}"
        )


def _drop_misplaced(
    table: Path, labels: FileLabels, placed: PlacedLabels, measure: _Measure
) -> None:
    """A table whose events all miss a recording says nothing about it, nor makes it background."""
    inside = {box.path for box in placed.boxes if not _is_late(box, measure)}
    missed = {box.path for box in placed.boxes} - inside
    remedy = _TIME_REMEDY
    if labels.format == raven.NAME:
        remedy = "A table over a sequence of files needs 'Begin File' and 'File Offset (s)'."
    for path in sorted(missed):
        placed.failures.append(
            f"{table}: every event starts after the end of {path.name}. {remedy}"
        )
    for listed in (placed.boxes, placed.complete):
        listed[:] = (clip for clip in listed if clip.path not in missed)


def _check_bands(table: Path, labels: FileLabels, placed: PlacedLabels, measure: _Measure) -> None:
    rates = [info.sample_rate for box in placed.boxes if (info := measure(box.path))]
    bands_hz = [box.band_hz for box in placed.boxes if box.band_hz]
    if not rates or not bands_hz:
        return
    top_hz, (lows, highs) = max(rates) / 2, zip(*bands_hz, strict=True)
    if max(lows) >= top_hz:
        raise EarmarkError(
            f"{table}: a box starts at {max(lows):g} Hz, but its audio ends at {top_hz:g} Hz. "
            "Correct the table, use the original recordings, or choose the band with --band."
        )
    has_unit = "high" not in labels.columns or "hz" in labels.columns["high"].casefold()
    if not has_unit and 1000 * max(highs) <= top_hz:
        raise EarmarkError(
            f"{table}: its frequencies end at {max(highs):g}, which may be in kHz. Add (Hz) or "
            "(kHz) to the names of their columns, or choose the band with --band."
        )
