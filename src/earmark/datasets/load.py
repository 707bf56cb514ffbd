"""From the paths that a user gives to the table of clips."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from earmark.datasets.clips import Clip, Dataset
from earmark.datasets.labels import MAX_CLASSES, Vocabulary
from earmark.datasets.layouts import read_layouts
from earmark.datasets.options import DataOptions
from earmark.datasets.raw_labels import is_spreadsheet_error
from earmark.datasets.surroundings import cut_surroundings
from earmark.datasets.windows import band_for, cut_windows, window_for
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike
from earmark.messages import count, log

Data = PathLike | Sequence[PathLike]
MAX_CLIPS = 2_000_000


@dataclass(frozen=True)
class LoadedData:
    dataset: Dataset
    failures: tuple[str, ...]
    """Files that are listed but missing or unreadable."""
    merged_labels: tuple[tuple[str, ...], ...]
    """Spellings that were taken for one class."""


def data_paths(data: Data) -> list[Path]:
    return [Path(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]


def load_data(
    data: Data, options: DataOptions, known: Sequence[str] = (), for_training: bool = False
) -> LoadedData:
    """`known` are the classes of a model that the data is to be read for."""
    paths = data_paths(data)
    if not paths:
        raise UsageError("No data was given. Name a folder or a table.")
    try:
        source = read_layouts(list(dict.fromkeys(paths)), options)
    except OSError as error:
        raise EarmarkError(f"{error.filename}: {error.strerror}.") from error
    for clip in source.clips + source.boxes:
        if wrong := next(filter(is_spreadsheet_error, clip.labels), None):
            raise EarmarkError(f"{clip}: its label is the spreadsheet error {wrong}. Correct it.")
    if options.partial and not source.boxes:
        raise UsageError("--partial is for annotated recordings, and the data has none.")
    written = [label for clip in source.clips + source.boxes for label in clip.labels]
    sought = {label for clip in source.surroundings for label in clip.labels}
    vocabulary = Vocabulary([*written, *sought], options.classes, known)
    if len(vocabulary.labels) > MAX_CLASSES or len(written) > MAX_CLIPS:
        raise EarmarkError(
            f"{len(written)} labels of {len(vocabulary.labels)} classes are past the limits of "
            f"{MAX_CLIPS} and {MAX_CLASSES}. Is the right column taken as the label?"
        )
    listed = _one_row_a_file(source.clips)
    clips = list(filter(None, map(vocabulary.interpret, listed)))
    if left_out := len(listed) - len(clips):
        log.info(f"Left out {count(left_out, 'clip')} with no label among the classes.")
    boxes = list(filter(None, map(vocabulary.interpret, source.boxes)))
    window_s, band_hz, failures = options.window_s, options.band_hz, source.failures
    if boxes or source.complete:
        window_s = window_s or window_for(boxes)
        windows, unread = cut_windows(boxes, source.complete, vocabulary.labels, window_s)
        clips, failures = clips + windows, failures + unread
        # A model that chooses one class has no use for them.
        if for_training and Dataset(tuple(clips), vocabulary.labels).multi_label:
            around = (vocabulary.interpret(clip) for clip in source.surroundings if clip.labels)
            clips += cut_surroundings(list(filter(None, around)), boxes, window_s)
    bands = [(low, high) for label, low, high in source.bands_hz if vocabulary.keeps(label)]
    if band_hz is None and bands and not source.clips:
        band_hz = band_for(bands)
    if options.channel is not None:
        clips = [replace(clip, channel=options.channel) for clip in clips]
    annotated: dict[Path, list[Clip]] = {recording.path: [] for recording in source.complete}
    for box in boxes:
        annotated.get(box.path, []).append(box)
    dataset = Dataset(
        tuple(clips), vocabulary.labels, window_s, band_hz, annotated, tuple(source.tables)
    )
    return LoadedData(dataset, tuple(failures), tuple(map(tuple, vocabulary.merged)))


def _one_row_a_file(clips: list[Clip]) -> list[Clip]:
    """A file that is listed once for each of its labels is one clip."""
    merged: dict[object, Clip] = {}
    for clip in clips:
        key = (os.path.abspath(clip.path), clip.channel, clip.fold, clip.split)
        earlier = merged.setdefault(key, clip)
        if earlier is not clip:
            merged[key] = replace(earlier, labels=earlier.labels + clip.labels)
    return list(merged.values())
