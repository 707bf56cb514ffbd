"""The names that people give to splits and folds."""

import re

from earmark.datasets.clips import Split
from earmark.tables.cells import is_missing
from earmark.tables.read import parse_number

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluate", "evaluation"), "test"),
}


def split_named(name: str) -> Split | None:
    """Return the split that a `name` such as `Training` or `test_set` stands for, if any."""
    return _SPLITS.get(re.sub(r"[\s_-]?(set|data|audio|split)$", "", name.casefold().rstrip(".")))


def split_in_name(name: str) -> Split | None:
    """Return the split that a word of a file's `name` stands for, as in `testing_list`, if any."""
    return next(filter(None, map(split_named, re.split(r"[\s._-]", name))), None)


def is_fold_name(name: str) -> bool:
    """Return whether a `name` is like `fold1`."""
    return re.fullmatch(r"(?i)fold[\s_-]*\d+", name) is not None


def fold_named(name: str) -> str | None:
    """Return one spelling for a `name` such as `Fold 1`, `01` or `1.0`, or `None` for a blank."""
    number = parse_number(re.sub(r"(?i)^fold[\s_-]*", "", name))
    if number is not None and number.is_integer():
        return str(int(number))
    return None if is_missing(name) else name.casefold()
