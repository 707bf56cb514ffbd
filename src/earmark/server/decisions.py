"""The table of a review. It is whole on the disk after every decision, and `train` reads it."""

import csv
import io
import json
import os
import threading
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from earmark.datasets.formats.review import CLEAR_COLUMNS
from earmark.errors import EarmarkError
from earmark.outputs.owner import OutputConflict, OutputOwner
from earmark.outputs.suffixes import delimiter_of
from earmark.surveys.decisions import COLUMNS, Decision, parse_decision
from earmark.surveys.named_columns import Columns
from earmark.tables.read import MAX_TITLE_ROWS, Row, body_below, header_key, parse_number, read_text
from earmark.tables.write import unescape_cell, write_rows

Verdict = Literal["accept", "reject", "relabel"]
_OWN_COLUMNS = {header_key(name): name for name in (*COLUMNS, *CLEAR_COLUMNS, "channel", "model")}


class Detection(NamedTuple):
    """What a decision is about. It means the same to every server and browser tab."""

    path: str
    """The recording, as the table names it."""
    start: float
    end: float
    label: str


@dataclass
class _Row:
    text: str
    """Exactly as it stands in the file, with its line end."""
    cells: list[str]
    line: int = 0


class Decisions:
    """Adds and removes single rows. Every other byte of the table stays as the user saved it.

    Args:
        path: The table, which need not exist yet. It stays locked until `owner` closes.
        channel: The channel that was searched, counted from 1, or `None` for the mix.
        owner: Replaces the file.
        encoding: The table's code page, if it is not Unicode. New rows are written in it too.

    Raises:
        EarmarkError: If the file is not the table of a review, or another server has it.
    """

    def __init__(
        self, path: Path, channel: int | None, owner: OutputOwner, encoding: str | None = None
    ) -> None:
        self.path, self._channel, self._owner = Path(os.path.abspath(path)), channel, owner
        self._delimiter, self._lock = delimiter_of(path), threading.RLock()
        self._encoding, self._decisions = encoding, list[Decision]()
        self._content: bytes | None = None
        self._rows: list[_Row] = []
        self._header = 0
        self._row_of: dict[Detection, int] = {}
        self._reload()
        owner.claim_file(self.path, content=self._content)

    def name_of(self, file: Path) -> str:
        """Name a recording relative to the table if it lies below it, so both can be moved."""
        place = Path(os.path.abspath(file))
        name = place.relative_to(self.path.parent) if self.path.parent in place.parents else place
        return _normalised(name.as_posix().encode(errors="backslashreplace").decode())

    def all(self) -> dict[Detection, dict[str, str]]:
        """Return the cells of each decision, as the table holds them now."""
        with self._lock:
            self._reload()
            return {key: self._fields(self._rows[row]) for key, row in self._row_of.items()}

    def current(self) -> list[Decision]:
        """Return the decisions as the table holds them now: the same list until that changes."""
        with self._lock:
            self._reload()
            return self._decisions

    def decide(
        self,
        detection: Detection,
        verdict: Verdict,
        label: str,
        clear_s: Sequence[float],
        model: str,
    ) -> None:
        """Add a decision.

        Args:
            detection: What was decided on.
            verdict: The decision.
            label: The right class, for `relabel`.
            clear_s: The start and end of the stretch around it with no other detection, if any.
            model: The `model_id` of the model that made the detection.

        Raises:
            EarmarkError: The row cannot be written.
        """
        written = {"accept": detection.label, "reject": f"-{detection.label}", "relabel": label}
        values = (*detection[:3], written[verdict], verdict, detection.label)
        fields = dict(zip(COLUMNS, values, strict=True))
        fields |= zip(CLEAR_COLUMNS, clear_s, strict=False)
        fields |= {"channel": self._channel} if self._channel else {}
        fields["model"] = model
        with self._lock:
            self._reload()
            self._save(self._with_row(fields))

    def undo(self, detection: Detection, verdict: Verdict) -> None:
        """Remove a decision.

        Raises:
            OutputConflict: If the row has been changed, or has notes, since it was written.
        """
        with self._lock:
            self._reload()
            detection = detection._replace(label=_normalised(detection.label))
            if (number := self._row_of.get(detection)) is None:
                return
            row, names = self._rows[number], self._names()
            fields = self._fields(row)
            has_notes = sum(map(bool, row.cells)) > sum(bool(fields.get(n)) for n in names if n)
            expected = {"accept": detection.label, "reject": f"-{detection.label}"}.get(verdict)
            if (
                has_notes
                or fields["decision"] != verdict
                or expected not in (None, fields["label"])
            ):
                raise OutputConflict("That row has been edited since. Change it in the table.")
            self._save(self._rows[:number] + self._rows[number + 1 :])

    def _with_row(self, fields: Mapping[str, object]) -> list[_Row]:
        rows, names = self._rows[:], self._names()
        # The new row goes above any totals and remarks at the end of the table.
        above = max(self._row_of.values(), default=self._header)
        if missing := [name for name in fields if name not in names]:
            header, width = rows[self._header], max(len(row.cells) for row in rows[self._header :])
            added = [""] * (width - len(names)) + missing
            text = header.text.rstrip("\r\n")
            extended = self._delimiter.join([text, *added]) + header.text[len(text) :]
            rows[self._header], names = _Row(extended, []), names + added
        cells = [fields.get(name, "") for name in names]
        if self._row_of and "," in self._fields(rows[above])["start"]:
            cells = [str(c).replace(".", ",") if isinstance(c, float) else c for c in cells]
        line, newline = io.StringIO(), "\r\n" if rows[0].text.endswith("\r\n") else "\n"
        write_rows(line, [cells], self._delimiter)
        if not rows[above].text.endswith(("\n", "\r")):
            rows[above] = _Row(rows[above].text + newline, [])
        rows.insert(above + 1, _Row(line.getvalue().removesuffix("\n") + newline, []))
        return rows

    def _save(self, rows: list[_Row]) -> None:
        before, text = self._content or b"", "".join(row.text for row in rows)
        try:
            content = text.encode(self._encoding_of(before))
        except UnicodeError as error:
            raise EarmarkError(
                f"This row cannot be written in {self._encoding}. Save {self.path} as 'CSV UTF-8', "
                "and start again without --encoding."
            ) from error
        self._owner.allow_replacing(self.path, before)
        with self._owner.replacing(self.path) as scratch:
            scratch.write_bytes(content)

    def _encoding_of(self, content: bytes) -> str:
        """A byte order mark goes before the code page that was named, as it is certain."""
        detected = json.detect_encoding(content)
        return self._encoding if self._encoding and detected == "utf-8" else detected

    def _reload(self) -> None:
        """Parse the table if it has changed, as the user may save it from a spreadsheet."""
        content = self.path.read_bytes() if self.path.is_file() else b""
        if content == self._content:
            return
        try:
            text = content.decode(self._encoding_of(content))
        except UnicodeError, LookupError:
            text = read_text(self.path, self._encoding)  # Fails too, and says what to do.
        self._find_header(text if text.strip() else self._delimiter.join(COLUMNS) + "\n")
        columns: Columns = {name: number for number, name in enumerate(self._names()) if name}
        rows = [
            Row(self.path, row.line, [_cell(row, column) for column in range(len(row.cells))])
            for row in self._rows
        ]
        header, self._row_of = self._header, {}
        for number, row in enumerate(rows[header + 1 :], header + 1):
            start, end = (parse_number(row[columns[name]]) for name in ("start", "end"))
            if (path := row[columns["path"]]) and start is not None and end is not None:
                self._row_of[Detection(path, start, end, row[columns["detected"]])] = number
        body = body_below(rows[header], rows[header + 1 :])
        self._decisions = [one for row in body if (one := parse_decision(row, columns))]
        self._content = content

    def _find_header(self, text: str) -> None:
        lines = io.StringIO(text, newline="").readlines()
        for delimiter in ",;\t|":
            top = csv.reader(lines[:MAX_TITLE_ROWS], delimiter=delimiter, skipinitialspace=True)
            for number, cells in enumerate(top):
                if set(COLUMNS) <= set(map(header_key, cells)):
                    self._rows = _split_rows(lines, delimiter)
                    self._delimiter, self._header = delimiter, number
                    return
        raise EarmarkError(
            f"{self.path} is not the table of a review. Name another with --reviews."
        )

    def _names(self) -> list[str]:
        """For each column, its name if it is one of ours, and not a repeat."""
        keys = [header_key(cell) for cell in self._rows[self._header].cells]
        return [_OWN_COLUMNS.get(key, "") * (keys.index(key) == n) for n, key in enumerate(keys)]

    def _fields(self, row: _Row) -> dict[str, str]:
        return {name: _cell(row, column) for column, name in enumerate(self._names()) if name}


def _split_rows(lines: list[str], delimiter: str) -> list[_Row]:
    """A quoted cell may run over several lines."""
    reader, rows, first = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [], 0
    for cells in reader:
        rows.append(_Row("".join(lines[first : reader.line_num]), cells, first + 1))
        first = reader.line_num
    return rows


def _cell(row: _Row, column: int) -> str:
    return unescape_cell(_normalised("".join(row.cells[column : column + 1]).strip()))


def _normalised(text: str) -> str:
    return unicodedata.normalize("NFC", text)
