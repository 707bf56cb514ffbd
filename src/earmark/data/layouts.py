"""Recognising what a folder or file holds."""

import os
from dataclasses import replace
from pathlib import Path

from earmark.annotations import Annotations, raven
from earmark.annotations.recognise import from_json, from_rows
from earmark.audio.find import is_audio, visible_files
from earmark.data.annotated import read_annotated
from earmark.data.clips import Clip
from earmark.data.folders import folder_at, folder_level, folders_under, read_class_folders
from earmark.data.locate import AudioLocator, recording_name
from earmark.data.options import EACH_FILE, DataOptions
from earmark.data.source import Source, split_named
from earmark.data.table import can_label, is_model_output, read_table
from earmark.errors import EarmarkError
from earmark.messages import count, log, some
from earmark.tables.columns import Table, find_table
from earmark.tables.read import TABLE_SUFFIXES, read_sheets

_PUBLISHED = ("meta/esc50.csv", "metadata/UrbanSound8K.csv", "meta.csv")
_TABLE_FOLDERS = ("meta", "label", "annotation", "table", "selection", "csv", "evaluation_setup")
Content = Table | Annotations


def read_layouts(paths: list[Path], options: DataOptions) -> Source:
    """Join all `paths`. A table finds its audio near itself or under any folder that is given."""
    for path in paths:
        if not path.exists():
            raise EarmarkError(f"{path}: no such file or folder.")
        if path.is_file() and is_audio(path):
            raise EarmarkError(f"{path}: one audio file is no data set. Give a folder or a table.")
    folders = [path for path in paths if path.is_dir()]
    joined, unlabelled = Source(), []
    contents = {path: _contents(path, folders, options) for path in paths}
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
        files = [path for path in visible_files(folder) if is_audio(path)]
        if not files:
            raise EarmarkError(f"{folder}: holds no audio files.")
        names = {path.parent.name.casefold() for path in files}
        if annotated.isdisjoint(map(os.path.abspath, files)) or (names & labels and not full):
            source = read_class_folders(folder, files, options)
            joined.extend(_with_folder_facts(source, folder, options))
    return joined


def _mention_unlisted(files: list[Path], source: Source) -> None:
    listed = {os.path.abspath(clip.path) for clip in source.clips + source.boxes + source.complete}
    if unlisted := [file for file in files if os.path.abspath(file) not in listed]:
        log.warning(
            f"Left out {count(len(unlisted), 'file')} without a label: {some(unlisted, 3)}."
        )


def _audio_root(table: Path) -> Path:
    """The table's folder or, for one such as `meta/`, the folder above."""
    set_apart = table.resolve().parent.name.casefold().startswith(_TABLE_FOLDERS)
    return Path(os.path.normpath(table.parent / "..")) if set_apart else table.parent


def _contents(path: Path, folders: list[Path], options: DataOptions) -> dict[Path, Content]:
    if path.is_dir():
        return _discover(path, AudioLocator(folders), options)
    content = _recognise(path, options)
    if content is None:
        raise EarmarkError(
            f"{path}: no column names audio files. Call it 'path', or use --path-column."
        )
    if _is_model_output(path, content):
        raise EarmarkError(
            f"{path}: holds a model's answers, not labels. Once you have checked them, "
            "delete the confidence column and save the table under a name of your own."
        )
    return {path: content}


def _discover(folder: Path, locator: AudioLocator, options: DataOptions) -> dict[Path, Content]:
    published = [folder / name for name in _PUBLISHED if (folder / name).is_file()]
    candidates = [path for path in visible_files(folder) if path.suffix.lower() in TABLE_SUFFIXES]
    found: dict[Path, Content] = {}
    outputs = []
    for path in published[:1] or candidates:
        paired = recording_name(path, locator) is not None
        # Text and JSON files are as often read-me files and recorders' logs as they are labels.
        optional = path.suffix.lower() in (".txt", ".json") and not paired
        try:
            content = _recognise(path, options)
        except EarmarkError as error:
            if not optional or "selections" in path.name:
                raise
            log.warning(f"Not read as labels: {error}")
            continue
        if content is not None and _is_model_output(path, content):
            outputs.append(path)
        elif content is not None and (paired or _names_recordings(path, content, locator)):
            found[path] = content
    if outputs:
        log.info(f"Not read as labels, as a model wrote them: {some(outputs)}.")
    return _without_rivals(folder, found)


def _names_recordings(path: Path, content: Content, locator: AudioLocator) -> bool:
    if isinstance(content, Table):
        return bool(content.body)
    if "selections" in path.name or content.clip_labels:
        return True
    names = {box.file or "" for box in content.boxes} | set(content.without_events)
    return any(locator.has(name.replace("\\", "/").rpartition("/")[2]) for name in names)


def _without_rivals(folder: Path, found: dict[Path, Content]) -> dict[Path, Content]:
    """Tables are joined when they list different files. Two over the same files are a question."""
    tables = {path: table for path, table in found.items() if isinstance(table, Table)}
    lists = [path for path, table in tables.items() if len(table.header.cells) == 1]
    if any(map(can_label, tables.values())):
        lists = [path for path, table in tables.items() if not can_label(table)]
    listed: dict[tuple[Path, str], Path] = {}
    for path in tables.keys() - lists:
        for row in tables[path].body:
            name = row[tables[path].columns["path"]]
            if is_audio(Path(name)) and listed.setdefault((path.parent, name), path) != path:
                rivals = " and ".join(sorted([listed[path.parent, name].name, path.name]))
                raise EarmarkError(f"{folder}: {rivals} both list {name}. Give the one to use.")
    return {path: content for path, content in found.items() if path not in lists}


def _recognise(path: Path, options: DataOptions) -> Content | None:
    if (export := from_json(path, options.encoding)) is not None:
        return export
    sheets = read_sheets(path, options.encoding)
    if not sheets:
        return Annotations([]) if path.suffix.lower() == ".txt" else None
    group_is_column = options.group_by != EACH_FILE and folder_level(options.group_by) is None
    named = {
        "path": options.path_column,
        "label": options.label_column,
        "fold": options.fold_column,
        "start": options.start_column,
        "end": options.end_column,
        "group": options.group_by if group_is_column else None,
    }
    chosen = {role: name for role, name in named.items() if name is not None}
    found: list[Content] = []
    for rows in sheets:
        table = None if raven.header_row(rows) is not None else find_table(rows, chosen)
        has_header = table is not None and table.has_header
        content = table if has_header else from_rows(rows, options.label_column) or table
        if content is not None:
            found.append(content)
    if len(found) > 1:
        raise EarmarkError(f"{path}: {len(found)} sheets list audio. Save each as its own file.")
    return found[0] if found else None


def _is_model_output(path: Path, content: Content) -> bool:
    if ".earmark." in path.name or ".BirdNET." in path.name:
        return True
    if isinstance(content, Table):
        return is_model_output(content)
    return bool(content.boxes) and all(box.confidence is not None for box in content.boxes)


def _read_contents(
    found: dict[Path, Content], locator: AudioLocator, options: DataOptions
) -> Source:
    joined = Source()
    for path, content in found.items():
        if isinstance(content, Table):
            source = read_table(content, locator, options.encoding)
        else:
            source = read_annotated(content, path, locator)
        # A table of rejections is a review of some detections, not a full annotation.
        reviewed = any(label.startswith("-") for box in source.boxes for label in box.labels)
        if options.partial or reviewed or "partial" in path.name.casefold():
            source.complete.clear()
        joined.extend(source)
    if joined.boxes:
        between = "background" if joined.complete else "not used, as the tables are partial"
        log.info(
            f"{count(len(joined.boxes), 'box')} in {count(len(found), 'table')}. "
            f"The audio between them is {between}."
        )
    return joined


def _with_folder_facts(source: Source, root: Path, options: DataOptions) -> Source:
    """Take the split from a `train` or `test` folder, and the group from a chosen folder level."""
    level = folder_level(options.group_by)

    def amended(clip: Clip) -> Clip:
        if has_splits and clip.split is None:
            # A folder `train` may well hold the sound of trains.
            tops = [top for top in folders_under(clip.path, root)[:1] if top not in clip.labels]
            clip = replace(clip, split=split_named(tops[0]) if tops else None)
        if level is not None:
            clip = replace(clip, group=folder_at(clip.path, root, level))
        if options.group_by == EACH_FILE:
            clip = replace(clip, group=str(clip.path))
        return clip

    has_splits = sum(bool(split_named(entry.name)) for entry in root.iterdir()) > 1
    lists = (source.clips, source.boxes, source.complete)
    clips, boxes, complete = ([amended(clip) for clip in listed] for listed in lists)
    return replace(source, clips=clips, boxes=boxes, complete=complete)
