"""Any table file as rows of text. Nothing is converted, so `007` and `NA` stay what they are."""

import csv
import io
import json
import math
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from earmark.audio.find import is_audio
from earmark.errors import EarmarkError, UsageError, first_line
from earmark.files import WORKBOOKS
from earmark.tables.hugging_face import parquet_records
from earmark.tables.write import unescape_cell

MAX_TABLE_BYTES = 256 << 20
MAX_ROWS = 2_000_000
MAX_TITLE_ROWS = 50
JSON_LINES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".parquet", *JSON_LINES, *WORKBOOKS)
# On a tie the earlier one wins: a semicolon table may well have a decimal comma in every row.
_DELIMITERS = "\t;,|"
QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_PLAIN_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]*)?")
_JSON_LINES = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
_RAVEN_OR_AUDACITY = re.compile(r"[\d.,]+\t[\d.,]+\t|(.*\t)?Begin Time \(s\)\t")


@dataclass(frozen=True, slots=True)
class Row:
    """The cells of one row as text, with the file and the line (from 1) that they are on."""

    source: Path
    line: int
    cells: list[str]

    def __getitem__(self, column: int | None) -> str:
        """A cell, or nothing where the row is short or the column absent."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def error(self, problem: str) -> EarmarkError:
        """Return an error that states `problem` after this row's file and line."""
        return EarmarkError(f"{self.source}, line {self.line}: {problem}")

    def number(self, column: int | None) -> float | None:
        """Return the number in `column`, or `None` if blank. Other text is an `EarmarkError`."""
        if not self[column]:
            return None
        value = parse_number(self[column])
        if value is None:
            raise self.error(f"'{self[column]}' is not a number. Write it like 12.5.")
        return value


def parse_number(text: str) -> float | None:
    """Read a number as people write it.

    Args:
        text: With a decimal point or comma, or a time such as `1:02:03.5`.

    Returns:
        Its value, in seconds for a time, or `None` if it is no finite number.
    """
    if _PLAIN_NUMBER.fullmatch(text):
        return float(text)
    text = re.sub(r"(?i)\s*(s|sec|hz)$", "", unicodedata.normalize("NFKC", text))
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3})", "", text)
    if grouped := re.fullmatch(r"(\d{1,3}([.,])\d{3}(?:\2\d{3})*)(?!\2)([.,]\d+)", text):
        text = grouped[1].replace(grouped[2], "") + grouped[3]
    if not re.fullmatch(r"[-+]?(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", text):
        return None
    parts = text.replace(",", ".").split(":")
    value = sum(float(part) * 60**place for place, part in enumerate(reversed(parts)))
    return float(value) if math.isfinite(value) else None


def header_key(name: str) -> str:
    """Return a column's `name` without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def find_column(header: Row, names: Iterable[str]) -> int | None:
    """Find a column by its name, in any case and spacing.

    Args:
        header: The names of a table's columns.
        names: In order of preference.

    Returns:
        The index of the first that the header has, or `None`.

    Raises:
        EarmarkError: Two columns have that name.
    """
    keys = [header_key(cell) for cell in header.cells]
    for key in map(header_key, names):
        if keys.count(key) > 1:
            raise header.error(f"two columns are named '{header[keys.index(key)]}'. Rename one.")
        if key in keys:
            return keys.index(key)
    return None


def body_below(header: Row, rows: list[Row]) -> list[Row]:
    """Return `rows` without units, a total, and `header` where joined files repeat it."""
    names = set(map(header_key, header.cells)) | {""}

    def is_heading(row: Row) -> bool:
        keys = set(map(header_key, row.cells))
        return keys <= {"", "s", "sec", "seconds", "hz"} or (keys <= names and len(keys - {""}) > 1)

    body = [row for row in rows if not is_heading(row)]
    first, *rest = [cell for row in body[-1:] for cell in row.cells if cell] or [""]
    is_total = header_key(first) in ("total", "sum", "summe") and None not in map(
        parse_number, rest
    )
    return body[:-1] if is_total else body


def read_text(path: Path, encoding: str | None = None) -> str:
    """Decode a text file.

    Args:
        path: A file of at most `MAX_TABLE_BYTES`.
        encoding: A code page, or `None` for UTF-8, UTF-16 or UTF-32.

    Raises:
        EarmarkError: The file is too large, or is not text in that encoding.
        UsageError: There is no such encoding.
    """
    _check_size(path, path.stat().st_size)
    data = path.read_bytes()
    try:
        return data.decode(encoding or json.detect_encoding(data)).lstrip("\ufeff")
    except LookupError as error:
        raise UsageError(f"'{encoding}' is not an encoding. Try cp1252 or utf-8.") from error
    except UnicodeError as error:
        raise EarmarkError(
            f"{path}: the text is not {encoding or 'Unicode'}. Save it as 'CSV UTF-8' or .xlsx, "
            "or name its code page, such as --encoding cp1252."
        ) from error


def read_json(path: Path, encoding: str | None = None) -> Any:
    """Parse a JSON file. One with an object on each line, as manifests are, gives a list.

    Args:
        path: A file of at most `MAX_TABLE_BYTES`.
        encoding: As for `read_text`.

    Raises:
        EarmarkError: The file is too large, or is not JSON.
    """
    text = read_text(path, encoding)
    if _JSON_LINES.match(text):
        return [record for _, record in _json_lines(text, path)]
    document = _parse_json(text, str(path))
    _check_rows(path, len(document) if isinstance(document, list | dict) else 0)
    return document


def rows_of_records(records: list[Any], path: Path) -> list[Row]:
    """Lay out records as a table.

    Args:
        records: Dictionaries. Their lists and objects become JSON text.
        path: The file that they came from.

    Returns:
        A header of all their keys, and a row for each, whose line is its number.

    Raises:
        EarmarkError: One is no dictionary, or there are more than `MAX_ROWS`.
    """
    return _rows(_records(list(enumerate(records, 1)), path), path)


def read_sheets(path: Path, encoding: str | None = None) -> list[list[Row]]:
    """Read a table in any of the formats of `TABLE_SUFFIXES`.

    Args:
        path: The file. One with another suffix is taken for delimited text.
        encoding: As for `read_text`.

    Returns:
        For each sheet that holds anything, its rows that do. Only a workbook has several sheets.
        Records become a header and one row each, with lists and objects as JSON text.

    Raises:
        EarmarkError: The file is damaged, or past the limits on bytes or rows.
    """
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        sheets = _workbook(path)
    elif suffix in JSON_LINES:
        sheets = [_records(_json_lines(read_text(path, encoding), path), path)]
    elif suffix == ".json":
        sheets = [_records(list(enumerate(_json_records(read_json(path, encoding)), 1)), path)]
    elif suffix == ".parquet":
        sheets = [_records(list(enumerate(_parquet_records(path), 1)), path)]
    else:
        sheets = [_delimited(read_text(path, encoding), path)]
    filled = ([row for row in _rows(sheet, path) if any(row.cells)] for sheet in sheets)
    return [sheet for sheet in filled if sheet]


_Lines = Iterator[tuple[int, list[Any]]]


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise EarmarkError(f"{path}: a table may hold {MAX_TABLE_BYTES >> 20} MB. Split it up.")


def _check_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS + MAX_TITLE_ROWS:
        raise EarmarkError(f"{path}: a table may hold {MAX_ROWS:,} rows. Use a part of it.")


def _lines(text: str, path: Path) -> Iterator[str]:
    _check_rows(path, max(text.count("\n"), text.count("\r")))
    return io.StringIO(text, newline=None)


def _rows(sheet: _Lines, path: Path) -> list[Row]:
    return [Row(path, line, [_text(cell) for cell in cells]) for line, cells in sheet]


def _text(cell: object) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, list | dict):
        cell = json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return unescape_cell(
        unicodedata.normalize("NFC", str(cell)).strip().strip("\u200b\ufeff\x1a\0")
    )


def _delimited(text: str, path: Path) -> _Lines:
    sample = list(islice(filter(str.strip, io.StringIO(text[:200_000], newline=None)), 200))

    def rows_split(delimiter: str) -> int:
        return sum(delimiter in re.sub(r'"[^"]*"', "", line) for line in sample)

    lines = _lines(text, path)
    if sample and _RAVEN_OR_AUDACITY.match(sample[0]):
        yield from enumerate(map(_plain_cells, lines), 1)
        return
    delimiter = max(_DELIMITERS, key=rows_split)
    if delimiter == "\t" and _has_unquoted_tabs(text):
        unpadded = ("\t".join(map(str.strip, line.split("\t"))) for line in lines)
        yield from enumerate(map(_plain_cells, unpadded), 1)
        return
    if not rows_split(delimiter) and sample and all(map(_starts_with_audio_name, sample)):
        yield from enumerate(map(str.split, lines), 1)
        return
    # Padding after a closing quote is harmless, but the strict reader would stop at it.
    trimmed = (re.sub(rf'" +(?=[{delimiter}\n]|\Z)', '"', line) for line in lines)
    csv.field_size_limit(MAX_TABLE_BYTES)  # Label Studio puts all regions of a task in one cell.
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise EarmarkError(f"{path}, line {line}: {error}. Check its quotation marks.") from error


def _has_unquoted_tabs(text: str) -> bool:
    """Whether every line has the same tabs, so that no quoted cell holds one or spans lines.

    Quotation marks are then text, as in Common Voice's sentences, and need not be paired.
    """
    lines = filter(str.strip, io.StringIO(text, newline=None))
    counts = (line.count("\t") for line in lines)
    first = next(counts, 0)
    return first > 0 and '"' in text and all(count == first for count in counts)


def _starts_with_audio_name(line: str) -> bool:
    """Lists for machine learning often have only spaces between a path and its label."""
    return is_audio(Path(line.split()[0]))


def _plain_cells(line: str) -> list[str]:
    """Quotation marks are text, but for those that a spreadsheet put around a whole cell."""
    return [
        quoted[1].replace('""', '"') if (quoted := QUOTED.fullmatch(cell)) else cell
        for cell in line.rstrip("\n").split("\t")
    ]


def _parse_json(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise EarmarkError(f"{place}: not valid JSON ({error}).") from error


def _json_lines(text: str, path: Path) -> list[tuple[int, Any]]:
    lines = ((number, line) for number, line in enumerate(_lines(text, path), 1) if line.strip())
    return [(number, _parse_json(line, f"{path}, line {number}")) for number, line in lines]


def _json_records(document: Any) -> list[Any]:
    """The records of an array, of an object around one array, or of an object keyed by name."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else []
    arrays = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    if arrays:
        return arrays[0] if len(arrays) == 1 else []
    return [
        {"key": key, **(value if isinstance(value, dict) else {"value": value})}
        for key, value in document.items()
    ]


def _parquet_records(path: Path) -> list[Any]:
    try:
        import pyarrow.parquet
    except ModuleNotFoundError as error:
        raise UsageError(
            f'{path}: reading Parquet needs pyarrow. Run: pip install "earmark[parquet]"'
        ) from error
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            _check_rows(path, file.metadata.num_rows)
            # Audio is saved as it is read, so only the other columns have to fit in memory.
            kept = [n for n, column in enumerate(file.schema) if column.name != "bytes"]
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            _check_size(
                path, sum(g.column(n).total_uncompressed_size for g in groups for n in kept)
            )
            return list(parquet_records(file, path))
    except (pyarrow.ArrowException, ValueError) as error:
        raise EarmarkError(f"{path}: not a readable Parquet file ({first_line(error)}).") from error


def _records(records: list[tuple[int, Any]], path: Path) -> _Lines:
    _check_rows(path, len(records))
    for line, record in records:
        if not isinstance(record, dict):
            raise EarmarkError(f"{path}, record {line}: expected an object with named fields.")
    names = list(dict.fromkeys(name for _, record in records for name in record))
    yield 1, names
    for line, record in records:
        yield line, [record.get(name) for name in names]


def _workbook(path: Path) -> list[_Lines]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(path, sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            merges = path.suffix.lower() != ".ods"
            sheets = [book.get_sheet_by_name(n, load_merged_cells=merges) for n in book.sheet_names]
            return [enumerate(_cells(sheet, merges), 1) for sheet in sheets]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise EarmarkError(f"{path}: not a readable workbook ({error}).") from error


def _cells(sheet: Any, merges: bool) -> list[list[Any]]:
    """A cell that is merged down several rows holds for each of them."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else []:
        for row in rows[top + 1 : bottom + 1] if left == right else []:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows
