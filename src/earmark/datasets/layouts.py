"""Reading and joining whatever the given folders and files hold."""

import os
from dataclasses import replace
from pathlib import Path

from earmark.audio.find import audio_files, is_audio
from earmark.datasets.clips import Clip
from earmark.datasets.formats.box import Annotations
from earmark.datasets.formats.class_folders import (
    folder_at,
    folder_level,
    folders_under,
    read_class_folders,
)
from earmark.datasets.formats.table import read_table
from earmark.datasets.inventory import Content, find_labels, is_detection
from earmark.datasets.locate import AudioLocator
from earmark.datasets.options import EACH_FILE, DataOptions
from earmark.datasets.placement import read_annotated
from earmark.datasets.raw_labels import RawLabels, split_named
from earmark.errors import EarmarkError, UsageError
from earmark.messages import count, log, some
from earmark.tables.columns import Table
from earmark.tables.read import read_text

_TABLE_FOLDERS = ("meta", "metadata", "label", "annotation", "table", "selection", "csv")


def read_layouts(paths: list[Path], options: DataOptions) -> RawLabels:
    """Join all `paths`. A table finds its audio near itself or under any folder that is given."""
    for path in paths:
        if not path.exists():
            raise EarmarkError(f"{path}: no such file or folder.")
        if path.is_file() and is_audio(path):
            raise EarmarkError(f"{path}: one audio file is no data set. Give a folder or a table.")
    folders = [path for path in paths if path.is_dir()]
    joined, unlabelled = RawLabels(), []
    contents = {path: find_labels(path, folders, options) for path in paths}
    for path, found in contents.items():
        if found:
            root = path if path.is_dir() else _audio_root(path)
            locator = AudioLocator(list(dict.fromkeys([root, *folders])))
            source = _read_contents(found, locator, options)
            joined.extend(_with_folder_facts(source, root, options))
            if path.is_dir() and len(paths) == 1:
                _mention_unlisted(locator.files, source)
        else:
            unlabelled.append(path)
    annotated = {os.path.abspath(clip.path) for clip in joined.clips + joined.complete}
    labels = {name.casefold().lstrip("-") for c in joined.clips + joined.boxes for name in c.labels}
    full = bool(joined.complete)
    # Folders that a table points into are classes only if the table uses their names as labels.
    for folder in unlabelled:
        files = _clips_under(folder, options)
        names = {path.parent.name.casefold() for path in files}
        if annotated.isdisjoint(map(os.path.abspath, files)) or (names & labels and not full):
            source = read_class_folders(folder, files, options)
            joined.extend(_with_folder_facts(source, folder, options))
    columns = options.path_column, options.start_column, options.end_column
    if not joined.tables and (named := next(filter(None, columns), None)):
        raise UsageError(f"The data has no table, so no column '{named}'.")
    if options.group_by and not any(clip.group for clip in joined.clips + joined.boxes):
        raise UsageError(
            f"No table gives a '{options.group_by}'. Group by a level such as folder1."
        )
    return joined


def _clips_under(folder: Path, options: DataOptions) -> list[Path]:
    found = audio_files(folder)
    files = [path for path in found if options.reviewed or ".earmark." not in path.name]
    if cut_out := len(found) - len(files):
        message = f"{folder}: left out {count(cut_out, 'clip')} that `detect` cut. See --reviewed."
        if not files:
            raise EarmarkError(message)
        log.warning(message)
    if not files:
        raise EarmarkError(f"{folder}: holds no audio files.")
    return files


def _mention_unlisted(files: list[Path], source: RawLabels) -> None:
    listed = {os.path.abspath(clip.path) for clip in source.clips + source.boxes + source.complete}
    if unlisted := [file for file in files if os.path.abspath(file) not in listed]:
        log.warning(
            f"Left out {count(len(unlisted), 'file')} without a label: {some(unlisted, 3)}."
        )


def _audio_root(table: Path) -> Path:
    """The table's folder or, for one such as `meta/`, the folder above."""
    set_apart = table.resolve().parent.name.casefold().removesuffix("s") in _TABLE_FOLDERS
    return Path(os.path.normpath(table.parent / "..")) if set_apart else table.parent


def _read_contents(
    found: dict[Path, Content], locator: AudioLocator, options: DataOptions
) -> RawLabels:
    joined = RawLabels()
    for path, content in found.items():
        joined.tables.append(path)
        if content == Annotations([]) and _is_blank(path, options):
            if not is_detection(path, content):
                joined.failures.append(
                    f"{path}: is empty, so its recording is unlabelled. To say that it holds no "
                    "event, give the file a header, such as start,end,label."
                )
            continue
        if isinstance(content, Table):
            source = read_table(content, locator, options)
        else:
            source = read_annotated(content, path, locator)
        # A review of some detections is not a full annotation.
        reviewed = any(label.startswith("-") for box in source.boxes for label in box.labels)
        reviewed |= isinstance(content, Table) and content.has("decision")
        reviewed |= is_detection(path, content)
        if options.partial or reviewed or "partial" in path.name.casefold():
            source.complete.clear()
        joined.extend(source)
    if joined.boxes:
        between = "background" if joined.complete else "unlabelled, as the tables are partial"
        log.info(
            f"{count(len(joined.boxes), 'box')} in {count(len(found), 'table')}. "
            f"The audio between them is {between}."
        )
    return joined


def _is_blank(path: Path, options: DataOptions) -> bool:
    """A failed copy or export leaves such a file, so it is no evidence of anything."""
    return not read_text(path, options.encoding).strip()


def _with_folder_facts(source: RawLabels, root: Path, options: DataOptions) -> RawLabels:
    """Take the split from a `train` or `test` folder, and what was asked of folder levels."""
    level, label_level = folder_level(options.group_by), folder_level(options.label_column)

    def amended(clip: Clip) -> Clip:
        if has_splits and clip.split is None:
            # A folder `train` may well hold the sound of trains.
            tops = [top for top in folders_under(clip.path, root)[:1] if top not in clip.labels]
            clip = replace(clip, split=split_named(tops[0]) if tops else None)
        if label_level is not None and clip.labels:
            clip = replace(clip, labels=(folder_at(clip.path, root, label_level),))
        if level is not None:
            clip = replace(clip, group=folder_at(clip.path, root, level))
        if options.group_by == EACH_FILE:
            clip = replace(clip, group=str(clip.path))
        return clip

    has_splits = sum(bool(split_named(entry.name)) for entry in root.iterdir()) > 1
    for listed in (source.clips, source.boxes, source.complete, source.surroundings):
        listed[:] = map(amended, listed)
    return source
