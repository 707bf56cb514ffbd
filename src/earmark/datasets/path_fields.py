"""Folder levels and parts of file names, which options can name in place of a table's columns."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from earmark.messages import some

NAME_PART = re.compile(r"[^-_ .]+")
# A field with more values than this is taken for an id.
_MAX_VALUES = 100


def is_path_field(name: str | None) -> bool:
    """Return whether an option's value, such as `folder1` or `namepart3`, names no column."""
    return re.fullmatch(r"(?i)(folder|namepart)[1-9]\d?|nameprefix", name or "") is not None


def folders_between(root: Path, path: Path) -> tuple[str, ...]:
    """Return the folders from `root` down to the file `path`, or none if it is elsewhere."""
    outer, inner = os.path.join(os.path.abspath(root), ""), os.path.abspath(path)
    return tuple(inner[len(outer) :].split(os.sep)[:-1]) if inner.startswith(outer) else ()


def path_fields(root: Path, path: Path) -> dict[str, str]:
    """Return the fields of a recording's path.

    Args:
        root: The folder that levels count from.
        path: The recording.

    Returns:
        For `root/a/b1-c.wav`: `a` as `folder1`, `b1` as `namepart1`, `c` as `namepart2`, and `b`,
        the letters that the name starts with if a digit follows them, as `nameprefix`.
    """
    folders, stem = folders_between(root, path), unicodedata.normalize("NFC", path.stem)
    fields = {f"folder{n}": unicodedata.normalize("NFC", name) for n, name in enumerate(folders, 1)}
    if prefix := re.match(r"[^\W\d_]+(?=\d)", stem):
        fields["nameprefix"] = prefix[0]
    return fields | {f"namepart{n}": part for n, part in enumerate(NAME_PART.findall(stem), 1)}


def crossed_fields(paths: Sequence[Mapping[str, str]], by: str | None) -> dict[str, list[str]]:
    """Find the fields that sort recordings in another way than the field `by` does.

    Every recording has such a field. Its values repeat within a value of `by`, as a counter's do
    not, and most occur under several, as those of a copy or a subdivision of `by` do not.

    Args:
        paths: The result of `path_fields` for each recording.
        by: The field that the classes are taken from, or `None` if there is none.

    Returns:
        The sorted values of each such field.
    """
    pairs: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for fields in paths:
        for name, value in fields.items():
            pairs[name][fields.get(by or "", ""), value] += 1
    crossed = {}
    for name, own in pairs.items():
        spread = Counter(value for _, value in own)
        least = min(2, len({outer for outer, _ in own}))
        is_shared = 2 * sum(number >= least for number in spread.values()) > len(spread)
        if (
            is_shared
            and 1 < len(spread) <= _MAX_VALUES
            and 2 * len(own) <= own.total() == len(paths)
        ):
            crossed[name] = sorted(spread)
    return crossed


def describe_fields(fields: Mapping[str, Sequence[str]]) -> str:
    """Return `fields` with a few of their values, as in `namepart1 (a, b) or namepart3 (1, 2)`."""
    return " or ".join(f"{name} ({some(values, 3)})" for name, values in fields.items())
