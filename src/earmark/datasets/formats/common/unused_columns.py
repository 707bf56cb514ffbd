"""Naming the columns that are not read, and stopping at one that could change the result."""

import re
from collections.abc import Iterable

from earmark.datasets.formats.base import LabelFile
from earmark.tables.cells import is_missing
from earmark.tables.columns import Table
from earmark.tables.read import parse_number

_TIME_WORDS = {"start", "begin", "onset", "end", "stop", "offset", "from", "to", "xmin", "xmax"}
_MINUTE_WORDS = {"min", "minute", "minutes"}
_OTHER_QUANTITIES = {"date", "day", "year", "freq", "frequency", "hz", "lat", "lon", "distance"}
_LABEL_NAME = re.compile(r".*(label|class|classe|specie|category|annotation)s?(\d*|[ab])")
_FLAG_NAME = re.compile(
    r"(is)?(valid|verified|validated|confirmed|accepted|rejected|(ex|in)cluded?|keep|discard|usable"
    r"|(un)?(sure|certain)|test|train|holdout)"
)


def account_for_columns(file: LabelFile, table: Table, labels: list[int]) -> list[str]:
    """Return the names of the columns that hold something and are not read.

    Args:
        file: The table's file.
        table: The table, with every role that is read.
        labels: The columns of its labels.

    Raises:
        EarmarkError: One of them could change the labels, the times or the split.
    """
    unused = [c for c in table.spare_columns() if c not in labels]
    for column in unused:
        if doubt := _doubt(file, table, column, labels):
            name = table.header[column]
            raise table.header.error(
                f"the column '{name}' {doubt}, or leave it unread with --ignore-column '{name}'."
            )
    return [table.header[c] or f"column {c + 1}" for c in sorted({*unused, *table.ignored})]


def _doubt(file: LabelFile, table: Table, column: int, labels: list[int]) -> str | None:
    name, key = table.header[column], table.key(column)
    words = set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    if "start" not in table.columns and labels and _may_be_times(table, column, words):
        return "may hold times. Use it with --start-column and --end-column"
    is_minutes = len(words) == 2 and words & _MINUTE_WORDS and words & _TIME_WORDS
    if "start" in table.columns and is_minutes:
        return "may hold the minutes of the times. Write each time in one column, as in 1:02.5"
    may_label = labels and not file.options.label_column and _LABEL_NAME.fullmatch(key)
    if may_label and _varies_within(table, column, labels):
        used = table.header[labels[0]]
        return (
            f"may hold labels that '{used}' lacks. Choose one with --label-column, "
            f"take both with --label-column '{used}+{name}'"
        )
    if _FLAG_NAME.fullmatch(key) and len({row[column] for row in table.body}) > 1:
        return "may reject rows or hold them out. Call it 'correct' (yes or no) or 'split'"
    is_unknown_split = key in ("split", "partition") and len(table.values(column)) > 1
    if "fold" not in table.columns and (is_unknown_split or words & {"fold", "folds"}):
        return f"may divide the clips. Use it with --fold-column '{name}'"
    return None


def _may_be_times(table: Table, column: int, words: set[str]) -> bool:
    cells = (row[column] for row in table.body)
    if words & _OTHER_QUANTITIES or not all(
        is_missing(c) or parse_number(c) is not None for c in cells
    ):
        return False
    if words & _TIME_WORDS:
        return True
    # Rows of one recording that differ in a measurement are likely to be its events.
    is_measured = words & {"time", "seconds"} or not all(map(str.isdigit, table.values(column)))
    return bool(is_measured) and _varies_within(table, column, [table.columns["path"]])


def _varies_within(table: Table, column: int, keys: Iterable[int]) -> bool:
    """Whether rows that agree in the columns `keys` can differ in `column`."""
    first: dict[tuple[str, ...], str] = {}
    pairs = ((tuple(row[key] for key in keys), row[column].casefold()) for row in table.body)
    return any(first.setdefault(key, cell) != cell for key, cell in pairs)
