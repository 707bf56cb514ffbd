"""Class folders, with or without split or fold folders above them."""

import os
import re
import unicodedata
from pathlib import Path

from earmark.datasets.clips import Clip
from earmark.datasets.locate import shared_depth
from earmark.datasets.options import EACH_FILE, DataOptions
from earmark.datasets.raw_labels import RawLabels, fold_named, split_named
from earmark.errors import EarmarkError, UsageError
from earmark.messages import count, log, some


def folder_level(name: str | None) -> int | None:
    """The index for `folder1`, `folder2` and so on."""
    numbered = re.fullmatch(r"folder([1-9]\d?)", (name or "").casefold())
    return int(numbered[1]) - 1 if numbered else None


def folders_under(path: Path, root: Path) -> tuple[str, ...]:
    inner, outer = Path(os.path.abspath(path)), os.path.abspath(root)
    return inner.relative_to(outer).parts[:-1] if inner.is_relative_to(outer) else ()


def folder_at(path: Path, root: Path, level: int) -> str:
    folders = folders_under(path, root)
    if level >= len(folders):
        raise EarmarkError(f"{path}: is not {count(level + 1, 'folder')} deep under {root}.")
    return folders[level]


def read_class_folders(root: Path, files: list[Path], options: DataOptions) -> RawLabels:
    named = (options.label_column, options.fold_column, options.group_by)
    if unknown := [n for n in named if n not in (None, EACH_FILE) and folder_level(n) is None]:
        raise UsageError(
            f"{root} has no table, so no column '{unknown[0]}'. "
            "Name a folder level: folder1, folder2."
        )
    places = {path: path.relative_to(root).parts[:-1] for path in files}
    tops = _first_fork([place for place in places.values() if place])
    names = {place[tops] for place in places.values() if len(place) > tops}
    nested = any(len(place) > tops + 1 for place in places.values())
    has_splits = nested and all(map(split_named, names))
    has_folds = nested and all(re.fullmatch(r"(?i)fold[\s_-]*\d+", name) for name in names)
    level = folder_level(options.label_column)
    if level is None:
        level = tops + (has_splits or has_folds)
        if any(len(place) > level + 1 for place in places.values()):
            log.info(
                f"Classes are the folders at level {level + 1}; those inside them are searched. "
                f"To read them otherwise, use --label-column or --group-by folder{level + 2}."
            )
    fold_level = tops if has_folds else folder_level(options.fold_column)
    source = RawLabels()
    for path, place in places.items():
        if len(place) > level:
            fold = None if fold_level is None else fold_named(folder_at(path, root, fold_level))
            split = split_named(place[tops]) if has_splits else None
            label = unicodedata.normalize("NFC", place[level])
            source.clips.append(Clip(path, (label,), fold=fold, split=split))
    if not source.clips:
        raise EarmarkError(
            f"{root}: the audio has no labels. Put each class in its own folder, "
            "or add a table with the columns path and label."
        )
    if loose := [path for path, place in places.items() if len(place) <= level]:
        log.warning(f"Left out, as they are in no class folder: {some(loose)}.")
    return source


def _first_fork(places: list[tuple[str, ...]]) -> int:
    """How many folders, such as a lone `audio`, wrap all the others."""
    shared = shared_depth(places)
    if all(len(place) == shared for place in places):
        return max(shared - 1, 0)
    return shared if all(len(place) > shared for place in places) else shared - 1
