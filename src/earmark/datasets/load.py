"""From the paths that a user gives to the table of clips."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from earmark.datasets.audio_info import read_audio_info
from earmark.datasets.clips import Clip, Dataset
from earmark.datasets.data_frames import DataFrame, is_frame, saved_table
from earmark.datasets.inventory import take_inventory
from earmark.datasets.join import attach_labels
from earmark.datasets.labels import MAX_CLASSES, Vocabulary
from earmark.datasets.options import DataOptions
from earmark.datasets.provenance import Provenance, trace_provenance
from earmark.datasets.split_names import is_fold_name, split_named
from earmark.datasets.surroundings import cut_surroundings
from earmark.datasets.windows import band_for, cut_windows, window_for
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike
from earmark.messages import count, log, some
from earmark.tables.cells import is_spreadsheet_error

Data = PathLike | DataFrame | Sequence[PathLike | DataFrame]
MAX_CLIPS = 2_000_000


@dataclass(frozen=True)
class LoadedData:
    """The clips of the data, before any of their audio is decoded."""

    dataset: Dataset
    failures: tuple[str, ...]
    """Files that are listed but missing or unreadable."""
    merged_labels: tuple[tuple[str, ...], ...]
    """Spellings that were taken for one class."""
    provenance: Provenance
    """Which files and columns were read, and which were not."""


def data_paths(data: Data) -> list[Path]:
    """Return `data`, which is one or several paths or DataFrames, as a list of paths."""
    several = [data] if isinstance(data, str | os.PathLike) or is_frame(data) else data
    return [saved_table(one) if is_frame(one) else Path(one) for one in several]


def load_data(
    data: Data, options: DataOptions, known: Sequence[str] = (), for_training: bool = False
) -> LoadedData:
    """Read the labels of the data, and cut annotated recordings into clips.

    Args:
        data: Folders or label files, which are joined.
        options: How to read them.
        known: The classes of a model that the data is read for. Their spelling wins.
        for_training: Whether to add the unlabelled audio around reviewed detections.

    Raises:
        EarmarkError: The labels are missing, faulty or ambiguous.
        UsageError: An option does not fit the data.
    """
    paths = list(dict.fromkeys(data_paths(data)))
    if not paths:
        raise UsageError("No data was given. Name a folder or a table.")
    info_of = functools.cache(read_audio_info)
    try:
        sources = take_inventory(paths, options)
        joined = attach_labels(sources, options, info_of)
    except OSError as error:
        raise EarmarkError(f"{error.filename}: {error.strerror}.") from error
    placed, label_files = joined.placed, {p: f for s in sources for p, f in s.label_files.items()}
    for clip in placed.labelled:
        if wrong := next(filter(is_spreadsheet_error, clip.labels), None):
            raise EarmarkError(f"{clip}: its label is the spreadsheet error {wrong}. Correct it.")
    written = [label for clip in placed.labelled for label in clip.labels]
    sought = {label for clip in placed.surroundings for label in clip.labels}
    exact = (e.labels for own in label_files.values() if own.has_exact_labels for e in own.entries)
    vocabulary = Vocabulary([*written, *sought], options.classes, known, chain.from_iterable(exact))
    _refuse_splits_as_classes(vocabulary.labels, options)
    if len(vocabulary.labels) > MAX_CLASSES or len(written) > MAX_CLIPS:
        raise EarmarkError(
            f"{len(written)} labels of {len(vocabulary.labels)} classes are past the limits of "
            f"{MAX_CLIPS} and {MAX_CLASSES}. Is the right column taken as the label?"
        )
    listed = _one_row_per_file(placed.clips)
    clips = list(filter(None, map(vocabulary.interpret, listed)))
    if left_out := len(listed) - len(clips):
        log.info(f"Left out {count(left_out, 'clip')} with no label among the classes.")
    boxes = list(filter(None, map(vocabulary.interpret, placed.boxes)))
    window_s, band_hz, failures = options.window_s, options.band_hz, placed.failures
    if boxes or placed.complete:
        window_s = window_s or window_for(boxes)
        windows, unread = cut_windows(boxes, placed.complete, vocabulary.labels, window_s, info_of)
        clips, failures = clips + windows, failures + unread
        # A model that chooses one class has no use for them.
        if for_training and Dataset(tuple(clips), vocabulary.labels).multi_label:
            around = (vocabulary.interpret(clip) for clip in placed.surroundings if clip.labels)
            clips += cut_surroundings(list(filter(None, around)), boxes, window_s)
    bands = [box.band_hz for box in boxes if box.labels and box.band_hz]
    if band_hz is None and bands and not placed.clips:
        band_hz = band_for(bands)
    if options.channel is not None:
        clips = [replace(clip, channel=options.channel) for clip in clips]
    annotated: dict[Path, list[Clip]] = {recording.path: [] for recording in placed.complete}
    for box in boxes:
        annotated.get(box.path, []).append(box)
    dataset = Dataset(
        tuple(clips), vocabulary.labels, window_s, band_hz, annotated, tuple(label_files)
    )
    merged = tuple(map(tuple, vocabulary.merged))
    return LoadedData(dataset, tuple(failures), merged, trace_provenance(sources, joined))


def _one_row_per_file(clips: list[Clip]) -> list[Clip]:
    """A file that is listed once for each of its labels is one clip."""
    merged: dict[object, Clip] = {}
    for clip in clips:
        key = (os.path.abspath(clip.path), clip.channel, clip.fold, clip.split)
        earlier = merged.setdefault(key, clip)
        if earlier is not clip:
            merged[key] = replace(earlier, labels=earlier.labels + clip.labels)
    return list(merged.values())


def _refuse_splits_as_classes(labels: Sequence[str], options: DataOptions) -> None:
    are_splits = len(labels) > 1 and all(split_named(n) or is_fold_name(n) for n in labels)
    if are_splits and not options.classes:
        raise EarmarkError(
            f"The classes would be {some(labels)}, which are the names of splits. Name the labels "
            "with --label-column or, if these really are the classes, list them in --classes."
        )
