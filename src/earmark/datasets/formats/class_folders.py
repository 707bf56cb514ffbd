"""Class folders, with or without folders for splits or folds above or below them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count, takewhile, zip_longest
from pathlib import Path

from earmark.datasets.clips import Clip
from earmark.datasets.formats.common.metadata import SOURCE_NAME
from earmark.datasets.options import DataOptions
from earmark.datasets.path_fields import (
    crossed_fields,
    describe_fields,
    folders_between,
    is_path_field,
    path_fields,
)
from earmark.datasets.split_names import fold_named, is_fold_name, split_named
from earmark.errors import EarmarkError
from earmark.messages import log, some
from earmark.tables.read import header_key

NAME = "class folders"
_CONTAINERS = {"audio", "wav", "wavs", "clips", "recordings", "sounds", "data", "files"}
_REMEDY = "Put each class in its own folder, or add a table with the columns path and label."
_NUMBERED_SOURCE = re.compile(rf"({SOURCE_NAME.pattern}|id|spk|session|device)\d+")
_Folders = tuple[str, ...]
PART_NAMED: dict[str, Callable[[str], str | None]] = {
    "split": split_named,
    "fold": lambda name: fold_named(name) if is_fold_name(name) else None,
}
"""For a folder's name, the split or the fold that it stands for, if any."""


@dataclass
class FolderLabels:
    """The labels that the paths of one folder's recordings give."""

    clips: list[Clip]
    label_field: str
    """The folder level or name part that they are from, such as `folder1`."""
    notes: list[str] = field(default_factory=list)
    """Other parts of the paths that could be the labels."""
    doubts: list[str] = field(default_factory=list)
    """The same, where the folders are only numbered."""


def read(root: Path, files: list[Path], options: DataOptions) -> FolderLabels:
    """Label recordings by the folders that they are in, or by a part of their names.

    Args:
        root: The folder that was given.
        files: The recordings under it.
        options: May name the level or the name part of the labels.

    Returns:
        A clip for each file that has a label.

    Raises:
        EarmarkError: No level holds classes.
    """
    places = {folders_between(root, path) for path in files} - {()}
    top = _wrapping_levels(places)
    levels = {
        role: f"folder{level + 1}"
        for role, named in PART_NAMED.items()
        if (level := _level_of(places, top, named)) is not None
    }
    if options.fold_column:
        levels["fold"] = options.fold_column.casefold()
    paths = {path: path_fields(root, path) for path in files}
    if is_path_field(options.label_column):
        found = FolderLabels([], str(options.label_column).casefold())
    else:
        found = _by_first_level(root, places, list(paths.values()), {*levels.values()}, options)
    parts = {role: name for role, name in levels.items() if name != found.label_field}
    for path, own in paths.items():
        if label := own.get(found.label_field):
            fold, split = (own.get(parts.get(role, ""), "") for role in ("fold", "split"))
            clip = Clip(path, (label,), fold=fold_named(fold), split=split_named(split))
            found.clips.append(clip)
    if not found.clips:
        raise EarmarkError(f"{root}: no recording has a {found.label_field}. {_REMEDY}")
    return found


def _by_first_level(
    root: Path,
    places: set[_Folders],
    paths: list[dict[str, str]],
    taken: set[str],
    options: DataOptions,
) -> FolderLabels:
    """Choose the outermost level that is not of splits or folds, and stop if it is of sources."""
    level = next(n for n in count(_wrapping_levels(places)) if f"folder{n + 1}" not in taken)
    found = FolderLabels([], by := f"folder{level + 1}")
    names = sorted({place[level] for place in places if len(place) > level})
    _refuse_mixed_splits(root, places, level, names, options)
    are_containers = {name.casefold() for name in names} <= _CONTAINERS
    crossed = crossed_fields(paths, None if are_containers else by)
    for name in (*taken, (options.group_by or "").casefold()):
        crossed.pop(name, None)
    hint = crossed and (
        f"If the label is in {describe_fields(crossed)}, name it, as in "
        f"--label-column {next(iter(crossed))}"
    )
    if are_containers:
        cause = "the audio has no labels"
        if places and not names:
            parts = some(sorted({place[-1] for place in places}))
            cause = f"the folders {parts} are splits, not classes, so the labels are missing"
        raise EarmarkError(f"{root}: {cause}. {_REMEDY}{f' {hint}.' * bool(hint)}")
    sources = [name for name in names if _NUMBERED_SOURCE.fullmatch(header_key(name))]
    choice = f"{hint} --group-by {by}. If the folders are the classes, add --label-column {by}."
    if hint and len(sources) > max(1, len(names) / 2):
        raise EarmarkError(
            f"{root}: the folders {some(sources, 3)} are named like sources. {choice}"
        )
    if hint and len(names) > 1 and len({re.sub(r"\d+$", "", name) for name in names}) == 1:
        found.doubts.append(f"The folders {some(names, 3)} are only numbered. {choice}")
    elif any(name.startswith("name") for name in crossed):
        found.notes.append(f"The folders are taken as the classes. {hint}.")
    if {f"folder{n + 1}" for place in places for n in range(level + 1, len(place))} - taken:
        log.info(
            f"Classes are the folders at level {level + 1}; those inside them are searched. "
            f"To read them otherwise, use --label-column or --group-by folder{level + 2}."
        )
    return found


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


def _refuse_mixed_splits(
    root: Path, places: set[_Folders], level: int, names: list[str], options: DataOptions
) -> None:
    nested = {place[level] for place in places if len(place) > level + 1}
    if sum(bool(split_named(name)) for name in nested) > 1 and not options.classes:
        raise EarmarkError(
            f"{root}: only some of the folders {some(names)} are named like splits. Rename or move "
            f"the others, or name the level of the classes, as in --label-column folder{level + 2}."
        )
