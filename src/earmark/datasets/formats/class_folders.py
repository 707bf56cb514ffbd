"""Class folders, with or without folders for splits or folds above or below them."""

import os
import unicodedata
from collections.abc import Callable
from itertools import takewhile, zip_longest
from pathlib import Path

from earmark.datasets.clips import Clip
from earmark.datasets.options import DataOptions, folder_level
from earmark.datasets.split_names import fold_named, is_fold_name, split_named
from earmark.errors import EarmarkError
from earmark.messages import log, some

NAME = "class folders"
_CONTAINERS = {"audio", "wav", "wavs", "clips", "recordings", "sounds", "data", "files"}
_REMEDY = "Put each class in its own folder, or add a table with the columns path and label."
_Folders = tuple[str, ...]
PART_NAMED: dict[str, Callable[[str], str | None]] = {
    "split": split_named,
    "fold": lambda name: fold_named(name) if is_fold_name(name) else None,
}
"""For a folder's name, the split or the fold that it stands for, if any."""


def read(root: Path, files: list[Path], options: DataOptions) -> tuple[list[Clip], int]:
    """Label recordings by the folders that they are in.

    Args:
        root: The folder that was given.
        files: The recordings under it.
        options: May name the levels of the labels and the folds.

    Returns:
        A clip for each file in a class folder, and the level of those folders, from 0.

    Raises:
        EarmarkError: No level holds classes.
    """
    places = {path: path.relative_to(root).parts[:-1] for path in files}
    distinct = {place for place in places.values() if place}
    top = _wrapping_levels(distinct)
    split_level, fold_level = (
        _level_of(distinct, top, test) for test in (split_named, is_fold_name)
    )
    if options.fold_column:
        fold_level = folder_level(options.fold_column)
    level = folder_level(options.label_column)
    if level is None:
        level = next(n for n in range(top, top + 3) if n not in (split_level, fold_level))
        _check_classes(root, distinct, level, options)
        inner = {n for place in distinct for n in range(level + 1, len(place))}
        if inner - {split_level, fold_level}:
            log.info(
                f"Classes are the folders at level {level + 1}; those inside them are searched. "
                f"To read them otherwise, use --label-column or --group-by folder{level + 2}."
            )
    clips = []
    for path, place in places.items():
        names = dict(enumerate(place))
        if level in names:
            fold, split = (
                "" if n is None or n == level else names.get(n, "")
                for n in (fold_level, split_level)
            )
            label = unicodedata.normalize("NFC", place[level])
            clips.append(Clip(path, (label,), fold=fold_named(fold), split=split_named(split)))
    if not clips:
        raise EarmarkError(f"{root}: the audio has no labels. {_REMEDY}")
    return clips, level


def folders_between(root: Path, path: Path) -> _Folders:
    """Return the folders from `root` down to the file `path`, or none if it is elsewhere."""
    outer, inner = os.path.join(os.path.abspath(root), ""), os.path.abspath(path)
    return tuple(inner[len(outer) :].split(os.sep)[:-1]) if inner.startswith(outer) else ()


def part_levels(root: Path, files: list[Path]) -> dict[str, int]:
    """Find the folders that divide recordings which a label file describes.

    Args:
        root: The folder that levels count from.
        files: The recordings.

    Returns:
        For `split` and `fold`, the first level, from 0, at which folders name two or more of them.
    """
    places = {folders_between(root, path) for path in files}
    levels = list(enumerate(zip_longest(*places, fillvalue="")))
    return {
        role: level
        for role, named in PART_NAMED.items()
        for level, names in reversed(levels)
        if len(set(map(named, set(names))) - {None}) > 1
    }


def _wrapping_levels(places: set[_Folders]) -> int:
    """How many folders, such as a lone `audio`, wrap all the others."""
    levels = zip(*places, strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return shared if all(len(place) > shared for place in places) else max(shared - 1, 0)


def _level_of(places: set[_Folders], top: int, is_part: Callable[[str], object]) -> int | None:
    """The level whose folders, two or more, are all named like splits or all like folds."""
    for level in range(top, max(map(len, places), default=0)):
        names = {place[level] for place in places if len(place) > level}
        if len(names) > 1 and all(map(is_part, names)):
            return level
    return None


def _check_classes(root: Path, places: set[_Folders], level: int, options: DataOptions) -> None:
    names = sorted({place[level] for place in places if len(place) > level})
    if not names and places:
        parts = some(sorted({place[-1] for place in places}))
        raise EarmarkError(
            f"{root}: the folders {parts} are splits, not classes, so the labels are missing. "
            f"{_REMEDY}"
        )
    if {name.casefold() for name in names} <= _CONTAINERS:
        raise EarmarkError(f"{root}: the audio has no labels. {_REMEDY}")
    nested = {place[level] for place in places if len(place) > level + 1}
    if sum(bool(split_named(name)) for name in nested) > 1 and not options.classes:
        raise EarmarkError(
            f"{root}: only some of the folders {some(names)} are named like splits. Rename or move "
            f"the others, or name the level of the classes, as in --label-column folder{level + 2}."
        )
