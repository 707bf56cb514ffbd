"""Joining label files, tables of metadata and class folders into one set of labels."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from earmark.datasets.clips import Clip, Split
from earmark.datasets.formats import class_folders
from earmark.datasets.formats.base import FileLabels
from earmark.datasets.formats.class_folders import FolderLabels
from earmark.datasets.inventory import MODEL_OUTPUT, Source, refuse_unread_labels
from earmark.datasets.labels import is_background_name, is_positive
from earmark.datasets.options import EACH_FILE, DataOptions
from earmark.datasets.path_fields import folders_between, is_path_field, path_fields
from earmark.datasets.placement import InfoOf, PlacedLabels, place_labels
from earmark.datasets.split_names import fold_named
from earmark.errors import EarmarkError, UsageError
from earmark.messages import count, log, some
from earmark.tables.read import header_key

_METADATA = ("group", "sources", "device", "fold", "split")
_MetadataTable = tuple[Path, FileLabels, list[Clip]]
"""A table without labels, and the recordings that it lists."""


@dataclass
class JoinedLabels:
    """The labels of all the data, and where they came from."""

    placed: PlacedLabels = field(default_factory=PlacedLabels)
    class_folders: dict[Path, FolderLabels] = field(default_factory=dict)
    """For each folder that no label file describes, what the paths in it say."""
    unlabelled: list[Path] = field(default_factory=list)
    """Recordings in the given folders that have no label."""
    repeated_boxes: int = 0
    """How many boxes were dropped for being equal to another."""


def attach_labels(sources: list[Source], options: DataOptions, info_of: InfoOf) -> JoinedLabels:
    """Put the labels of all sources on their recordings.

    A folder that no label file describes is read as class folders. A table without labels, such
    as a list of test clips, adds its splits, folds and groups to the clips that it names.

    Args:
        sources: The inventory of the data.
        options: How to read it.
        info_of: Measures a recording, and should remember its results.

    Raises:
        EarmarkError: There are no labels, or two files disagree about them.
        UsageError: An option names a column that the data lacks.
    """
    joined = JoinedLabels()
    without_labels: list[_MetadataTable] = []
    for source in sources:
        labelling = {p: own for p, own in source.label_files.items() if "label" not in own.lacks}
        by_file = place_labels(source.label_files, source.locator, options, info_of)
        _refuse_competing_tables(source, {path: by_file[path] for path in labelling})
        levels = class_folders.part_levels(source.root, source.locator.files) if labelling else {}
        for path, placed in by_file.items():
            if path not in labelling:
                if placed.boxes:
                    raise source.label_files[path].lacks["label"]
                without_labels.append((path, source.label_files[path], placed.complete))
                if placed.failures:
                    source.label_files[path].notes.append(f"Passed over {some(placed.failures, 1)}")
                continue
            if options.partial or labelling[path].is_partial:
                placed.complete.clear()
            placed.update_clips(partial(_with_path_fields, source.root, levels, options))
            joined.placed.extend(placed)
    _refuse_unclear_lists(sources, without_labels, joined.placed)
    _add_class_folders(sources, joined, options)
    _add_metadata(joined.placed, without_labels, sources)
    _check_options(sources, joined.placed, options)
    placed = joined.placed
    distinct = list(dict.fromkeys(placed.boxes))
    joined.repeated_boxes, placed.boxes = len(placed.boxes) - len(distinct), distinct
    listed = _paths(placed.labelled + placed.complete)
    audio = {os.path.abspath(path): path for source in sources for path in source.audio}
    joined.unlabelled = [path for absolute, path in audio.items() if absolute not in listed]
    return joined


def _label_files(sources: list[Source]) -> list[FileLabels]:
    return [labels for source in sources for labels in source.label_files.values()]


def _paths(clips: list[Clip]) -> set[str]:
    return set(map(os.path.abspath, {clip.path for clip in clips}))


def _refuse_competing_tables(source: Source, by_file: dict[Path, PlacedLabels]) -> None:
    """Tables are joined when they list different recordings. Two over the same are a question."""
    if len(by_file) < 2:
        return

    def refuse(one: Path, other: Path, clip: Clip) -> NoReturn:
        names = [path.relative_to(source.path).as_posix() for path in (one, other)]
        raise EarmarkError(
            f"{source.path}: {' and '.join(names)} both list {clip.path.name}. Give the one to "
            f"use, or add --ignore-file '{names[0]}' or --ignore-file '{names[1]}'."
        )

    first: dict[tuple[Path, bool], Path] = {}
    for table, placed in by_file.items():
        labels = source.label_files[table]
        # Editors' files are often kept one for each species or annotator, and reviews add to them.
        adds = labels.in_editor_time or labels.is_partial or source.locator.named_after(table)
        for clip in placed.clips + ([] if adds else placed.boxes):
            if (other := first.setdefault((clip.path, clip.is_whole_file), table)) != table:
                refuse(other, table, clip)
    # Boxes may say where in a labelled recording its sounds are, but not if they name other things.
    whole = _label_words(clip for placed in by_file.values() for clip in placed.clips)
    boxes = [(table, box) for table, placed in by_file.items() for box in placed.boxes]
    if whole.isdisjoint(_label_words(box for _, box in boxes)):
        for table, box in boxes:
            other = first.get((box.path, True), table)
            if other != table and not source.label_files[table].is_partial:
                refuse(other, table, box)


def _label_words(clips: Iterable[Clip]) -> set[str]:
    cells = {label for clip in clips for label in clip.labels}
    return set(re.findall(r"\w+", " ".join(cells).casefold()))


def _refuse_unclear_lists(
    sources: list[Source], without_labels: list[_MetadataTable], placed: PlacedLabels
) -> None:
    """Stop at a table without labels unless it is clear what it adds."""
    labelled = _paths(placed.labelled + placed.complete) if without_labels else set()
    has_folder = any(source.audio for source in sources)
    for path, labels, clips in without_labels:
        listed = _paths(clips)
        if (labels.may_hold_labels or not has_folder) and not (labelled and listed <= labelled):
            raise labels.lacks["label"]
        says_nothing = not any(getattr(clip, name) for clip in clips for name in _METADATA)
        is_subset = len(listed) < len(labelled or {p for s in sources for p in s.audio})
        if says_nothing and is_subset and listed and not labels.unused_columns:
            raise EarmarkError(
                f"{path}: lists some of the recordings, but does not say why. Put train, val or "
                f"test in its name if it is a split, or add --ignore-file '{path.name}'."
            )


def _add_class_folders(sources: list[Source], joined: JoinedLabels, options: DataOptions) -> None:
    placed = joined.placed
    folders = [
        source
        for source in sources
        if source.path.is_dir() and all("label" in own.lacks for own in source.label_files.values())
    ]
    annotated = _paths(placed.clips + placed.complete) if folders else set()
    labels = {name.casefold().lstrip("-") for c in placed.labelled for name in c.labels}
    is_complete = bool(placed.complete)
    for source in folders:
        files = _without_detected_clips(source, options)
        # Folders that a table points into are classes only if the table uses their names as labels.
        names = {path.parent.name.casefold() for path in files}
        if not annotated.isdisjoint(map(os.path.abspath, files)) and (
            is_complete or not names & labels
        ):
            continue
        for name in (options.label_column, options.fold_column, options.group_by):
            if name not in (None, EACH_FILE) and not is_path_field(name) and not source.label_files:
                refuse_unread_labels(source, names)
                raise UsageError(
                    f"{source.path} has no table that names its recordings, so no column '{name}'. "
                    "Name a table's column of ids with --path-column, a folder level such as "
                    "folder1, or a part of the file names such as namepart2."
                )
        try:
            found = class_folders.read(source.path, files, options)
        except EarmarkError as error:
            raise _naming_unread_files(source, error) from None
        if not is_path_field(options.label_column):
            refuse_unread_labels(source, {clip.labels[0] for clip in found.clips})
        joined.class_folders[source.path] = found
        placed.clips += [_with_path_fields(source.path, {}, options, clip) for clip in found.clips]


def _without_detected_clips(source: Source, options: DataOptions) -> list[Path]:
    files = [path for path in source.audio if options.reviewed or ".earmark." not in path.name]
    if cut_out := len(source.audio) - len(files):
        message = (
            f"{source.path}: left out {count(cut_out, 'clip')} that `detect` cut. See --reviewed."
        )
        if not files:
            raise EarmarkError(message)
        log.warning(message)
    if not files:
        raise EarmarkError(f"{source.path}: holds no audio files.")
    return files


def _naming_unread_files(source: Source, error: EarmarkError) -> EarmarkError:
    """When the folders give no labels either, name the file that may have been meant to."""
    if outputs := [path for path, reason in source.unused.items() if reason == MODEL_OUTPUT]:
        return EarmarkError(
            f"{source.path}: the audio has no labels, as a model wrote {some(outputs, 3)}. Once "
            "you have checked its answers, add --reviewed."
        )
    refuse_unread_labels(source, set())
    unread = [path.name for path in [*source.label_files, *source.unused]]
    more = f"No labels were found in {some(unread)}; --path-column names a table's column of ids."
    return EarmarkError(f"{error} {more}") if unread else error


def _with_path_fields(
    root: Path, part_levels: dict[str, int], options: DataOptions, clip: Clip
) -> Clip:
    """Take a split or fold from a folder such as `test`, and what was asked of the path."""
    asked = {"labels": options.label_column, "group": options.group_by, "fold": options.fold_column}
    if not part_levels and not any(asked.values()):
        return clip
    folders = folders_between(root, clip.path)
    changes: dict[str, Any] = {"group": str(clip.path)} if options.group_by == EACH_FILE else {}
    for role, part_level in part_levels.items():
        name = folders[part_level] if part_level < len(folders) else ""
        # A folder `train` may well hold the sound of trains.
        if getattr(clip, role) is None and name not in clip.labels:
            changes[role] = class_folders.PART_NAMED[role](name)
    fields = path_fields(root, clip.path)
    for role, option in asked.items():
        if option and is_path_field(option):
            if (value := fields.get(option.casefold())) is None:
                raise EarmarkError(f"{clip.path}: has no {option}, only {', '.join(fields)}.")
            as_label = (value,) if any(map(is_positive, clip.labels)) else clip.labels
            changes[role] = {"labels": as_label, "fold": fold_named(value), "group": value}[role]
    return replace(clip, **changes)


def _add_metadata(
    placed: PlacedLabels, without_labels: list[_MetadataTable], sources: list[Source]
) -> None:
    given: dict[str, dict[str, Any]] = {}
    for table, _, clips in without_labels:
        for clip in clips:
            own = given.setdefault(os.path.abspath(clip.path), {})
            for name in _METADATA:
                if (value := getattr(clip, name)) and own.setdefault(name, value) != value:
                    raise EarmarkError(
                        f"{table}: gives {clip.path.name} another {name} than it has elsewhere. "
                        f"Correct that, or add --ignore-file '{table.name}'."
                    )
    splits = {own["split"] for own in given.values() if "split" in own}
    # Lists of held-out clips alone, as Speech Commands has, leave all others for training.
    rest: Split | None = "train" if splits and "train" not in splits else None

    def amended(clip: Clip) -> Clip:
        own = given.get(os.path.abspath(clip.path), {})
        clip = replace(clip, **{name: v for name, v in own.items() if not getattr(clip, name)})
        if clip.split and clip.split != own.get("split", clip.split):
            raise EarmarkError(
                f"{clip.path}: is in the {clip.split} split, but a list puts it in {own['split']}. "
                "Correct that, or leave the list out with --ignore-file."
            )
        is_noise = bool(clip.labels) and all(map(is_background_name, clip.labels))
        return clip if clip.split or is_noise else replace(clip, split=rest)

    if given:
        placed.update_clips(amended)
    for role in ("group", "fold"):
        errors = [own.lacks[role] for own in _label_files(sources) if role in own.lacks]
        if errors and any(getattr(clip, role) is None for clip in placed.labelled):
            raise errors[0]
    if any("group" in own for own in given.values()) and (
        loose := [clip for clip in placed.labelled if not clip.group]
    ):
        raise EarmarkError(
            f"No table gives the group of {some(loose, 3)}. Add that, or use --group-by file."
        )


def _check_options(sources: list[Source], placed: PlacedLabels, options: DataOptions) -> None:
    columns = options.path_column, options.start_column, options.end_column
    if not _label_files(sources) and (named := next(filter(None, columns), None)):
        raise UsageError(f"The data has no table, so no column '{named}'.")
    unused = [n for own in _label_files(sources) for n in own.unused_columns]
    for name in options.ignore_columns:
        if header_key(name) not in set(map(header_key, unused)):
            others = f" Those not in use are {some(sorted(set(unused)), 20)}." * bool(unused)
            raise UsageError(
                f"No label file has a column '{name}' that can be left unread. Correct "
                f"--ignore-column, or leave it out.{others}"
            )
    has_choice = any("label" in own.columns for own in _label_files(sources))
    if options.label_column and not is_path_field(options.label_column) and not has_choice:
        raise UsageError(
            f"The annotations have no column '{options.label_column}', as their format fixes "
            "where the labels are. Leave out --label-column."
        )
    if options.group_by and not any(clip.group for clip in placed.labelled):
        raise UsageError(
            f"No table gives a '{options.group_by}'. Group by a level such as folder1."
        )
    if options.fold_column and not any(clip.fold for clip in placed.labelled):
        raise UsageError(f"No table gives a '{options.fold_column}', so the data has no folds.")
    for name, is_given in (("--partial", options.partial), ("--time-unit", options.time_unit)):
        if is_given and not placed.boxes:
            raise UsageError(f"{name} is for annotated recordings, and the data has none.")
