"""Conventions for the text of a cell: missing values, lists and thousands separators."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from earmark.tables.read import Row

_BLANKS = {"", "na", "n/a", "nan", "null", "none"}
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")


def is_spreadsheet_error(cell: str) -> bool:
    """Return whether `cell` holds what a failed formula shows, such as `#N/A` or `#REF!`."""
    return re.fullmatch(r"(?i)#(N/?[AVD]|[A-Z/0]+[!?])|Err:\d+", cell) is not None


def is_missing(cell: str) -> bool:
    """Return whether `cell` is blank, or says that its value is missing."""
    return cell.casefold() in _BLANKS or is_spreadsheet_error(cell)


def parse_list(cell: str) -> list[str] | None:
    """Return the items in `cell` if it is a list as JSON, Python or NumPy print it, or `None`."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    try:
        items = json.loads(cell)
    except ValueError, RecursionError:
        items = [match[2] for match in re.finditer(r"""(['"])(.*?)\1""", cell)] or None
    return items and [text for item in items if (text := str(item).strip())]


def without_thousands(rows: list[Row], *quantities: Sequence[int | None]) -> list[Row]:
    """Remove thousands separators, where the table's other numbers show that they are such.

    `12,000` is twelve thousand beside `1.5`, and twelve beside `1,5`. Where no number shows the
    decimal mark, it is twelve thousand only beside a three-digit number of the same quantity.

    Args:
        rows: The body of a table.
        *quantities: The columns of each quantity, such as those of the start and the end.

    Returns:
        The rows, with such cells as plain digits.
    """
    numbers = [{row[column] for row in rows for column in columns} for columns in quantities]
    plain = {cell for cells in numbers for cell in cells if not _GROUPED.fullmatch(cell)}
    decimal_marks = {mark for mark in ".," if any(mark in cell for cell in plain)}
    for columns, cells in zip(quantities, numbers, strict=True):
        separators = {".", ","} - decimal_marks
        if not decimal_marks:
            separators = {","} if any(len(c) == 3 and c.isdigit() for c in cells) else set()
        digits = {
            cell: cell.replace(grouped[1], "")
            for cell in cells - plain
            if (grouped := _GROUPED.fullmatch(cell)) and grouped[1] in separators
        }
        if digits:
            rows = [with_cells_replaced(row, columns, digits) for row in rows]
    return rows


def with_cells_replaced(row: Row, columns: Sequence[int | None], new: dict[str, str]) -> Row:
    """Return `row` with each cell of `columns` that is a key of `new` replaced by its value."""
    cells = [new.get(cell, cell) if n in columns else cell for n, cell in enumerate(row.cells)]
    return replace(row, cells=cells)
