"""Writing tables in which users' text stays text when a spreadsheet opens them."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import TextIO

_FORMULA = re.compile(r"'*(?![-+]?\d+(\.\d+)?\Z)[-+=@\t\r]")


def escape_cell(cell: object) -> object:
    """Return `cell`, after an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape_cell(cell: str) -> str:
    """Return `cell` without the apostrophe that `escape_cell` put before it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_rows(file: TextIO, rows: Iterable[Sequence[object]], delimiter: str = ",") -> None:
    """Write `rows` to `file` as CSV with this `delimiter`, and with Unix line ends."""
    # The writer quotes only those line breaks that are part of its own line end.
    unix = SimpleNamespace(write=lambda line: file.write(line.removesuffix("\r\n") + "\n"))
    writer = csv.writer(unix, delimiter=delimiter, lineterminator="\r\n")
    writer.writerows([escape_cell(cell) for cell in row] for row in rows)


def write_json_lines(file: TextIO, records: Iterable[Mapping[str, object]]) -> None:
    """Write each of `records` to `file` as a JSON object on one line."""
    file.writelines(json.dumps(record) + "\n" for record in records)


def write_json_array(file: TextIO, records: Iterable[Mapping[str, object]]) -> None:
    """Write `records` to `file` as a JSON array, without holding them all in memory."""
    file.write("[")
    file.writelines("," * (n > 0) + "\n" + json.dumps(record) for n, record in enumerate(records))
    file.write("\n]\n")
