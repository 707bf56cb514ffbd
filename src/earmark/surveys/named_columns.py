"""Reading a table whose columns have known names, wherever its header is."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.tables.read import (
    MAX_TITLE_ROWS,
    Row,
    body_below,
    find_column,
    header_key,
    parse_number,
    read_sheets,
)

Columns = dict[str, int | None]


def read_named(
    path: Path, names: Mapping[str, Sequence[str]], required: Collection[str], encoding: str | None
) -> tuple[Columns, list[Row]] | None:
    """Read the one sheet of a file that has the required columns.

    Args:
        path: A text table or a workbook.
        names: The names that each role's column may have, in order of preference.
        required: The roles that a header must have.
        encoding: The code page, if the text is not Unicode.

    Returns:
        The column of each role, and the rows below the header. `None` if no sheet has such a
        header, and no columns and rows if the file holds nothing.

    Raises:
        EarmarkError: The file cannot be read, or several of its sheets have such a header.
    """
    if not path.is_file():
        raise EarmarkError(f"{path}: no such file.")
    wanted, found = [set(map(header_key, names[role])) for role in required], []
    sheets = read_sheets(path, encoding)
    for rows in sheets:
        for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
            if not any(keys.isdisjoint(map(header_key, row.cells)) for keys in wanted):
                columns = {role: find_column(row, own) for role, own in names.items()}
                found.append((columns, body_below(row, rows[index + 1 :])))
                break
    if len(found) > 1:
        raise EarmarkError(f"{path}: several sheets have this table. Save the right one as CSV.")
    return found[0] if found else None if sheets else (dict.fromkeys(names), [])


def read_stretch(row: Row, columns: Columns) -> tuple[float, float]:
    """Return the `start` and `end` of a row in seconds, or raise an error that names its line."""
    start, end = row.number(columns["start"]), row.number(columns["end"])
    if start is None or end is None or not 0 <= start <= end:
        raise row.error("needs a start and an end in seconds, in that order.")
    return start, end


def read_share(row: Row, column: int | None) -> float | None:
    """Return a number from 0 to 1, which may be written as a percentage, or `None` for a blank."""
    cell = row[column]
    number = parse_number(cell.removesuffix("%").strip())
    if number is not None and 0 <= (share := number / 100 if cell.endswith("%") else number) <= 1:
        return share
    if cell not in ("", "NA"):
        raise row.error(f"'{cell}' is not a number from 0 to 1.")
    return None
