"""Finding the tables and annotation files that hold labels."""

from pathlib import Path

from earmark.audio.find import is_audio, visible_files
from earmark.datasets.formats import raven
from earmark.datasets.formats.box import Annotations
from earmark.datasets.formats.class_folders import folder_level
from earmark.datasets.formats.recognise import from_json, from_rows
from earmark.datasets.formats.table import can_label, is_model_output
from earmark.datasets.locate import AudioLocator, recording_name
from earmark.datasets.options import EACH_FILE, DataOptions
from earmark.errors import EarmarkError
from earmark.messages import log, some
from earmark.tables.columns import Table, find_table
from earmark.tables.read import TABLE_SUFFIXES, read_sheets

_PUBLISHED = ("meta/esc50.csv", "metadata/UrbanSound8K.csv", "meta.csv")
Content = Table | Annotations


def find_labels(path: Path, folders: list[Path], options: DataOptions) -> dict[Path, Content]:
    if path.is_dir():
        return _discover(path, AudioLocator(folders), options)
    content = _recognise(path, options)
    if content is None:
        raise EarmarkError(
            f"{path}: no column names audio files. Call it 'path', or use --path-column."
        )
    if not options.reviewed and is_detection(path, content):
        raise EarmarkError(
            f"{path}: holds a model's answers, not labels. Once you have checked them, "
            "add --reviewed."
        )
    return {path: content}


def _discover(folder: Path, locator: AudioLocator, options: DataOptions) -> dict[Path, Content]:
    published = [folder / name for name in _PUBLISHED if (folder / name).is_file()]
    candidates = [path for path in visible_files(folder) if path.suffix.lower() in TABLE_SUFFIXES]
    found: dict[Path, Content] = {}
    outputs = []
    for path in published[:1] or candidates:
        if path.name.endswith(".earmark.scores.csv"):
            continue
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
        if content is not None and not options.reviewed and is_detection(path, content):
            outputs.append(path)
        elif content is not None and (paired or _names_recordings(path, content, locator)):
            found[path] = content
    if outputs:
        log.info(f"Not read as labels, as a model wrote them (see --reviewed): {some(outputs)}.")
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
        return Annotations([]) if path.suffix.lower() in (".txt", ".csv", ".tsv") else None
    group_is_column = options.group_by != EACH_FILE and folder_level(options.group_by) is None
    named = {
        "path": options.path_column,
        "label": None if folder_level(options.label_column) is not None else options.label_column,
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


def is_detection(path: Path, content: Content) -> bool:
    if ".earmark." in path.name or ".BirdNET." in path.name:
        return True
    if isinstance(content, Table):
        return is_model_output(content)
    rated = bool(content.boxes) and all(box.confidence is not None for box in content.boxes)
    return rated or content.is_marked
