"""The table of a review. It is whole on the disk after every decision, and `train` reads it."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from earmark.data.table import CLEAR_COLUMNS
from earmark.errors import EarmarkError, UsageError
from earmark.files import text_file
from earmark.inference.detector import Event
from earmark.tables.read import MAX_TITLE_ROWS, body_below, header_key, parse_number, read_sheets
from earmark.tables.write import write_rows
from earmark.workflows.batch.journal import stamp_of

Verdict = Literal["accept", "reject", "relabel"]
Key = tuple[str, float | None, float | None, str]
_Row = dict[str, str]
_COLUMNS = ("path", "start", "end", "label", "decision", "detected")


class Decisions:
    def __init__(self, path: Path, channel: int | None) -> None:
        self.path, self._channel = path.absolute(), channel
        self._lock, self._history = threading.RLock(), list[tuple[Key, _Row | None]]()
        self._rows: dict[Key, _Row] = {}
        self._columns, self._stamp = list[str](_COLUMNS), list[int]()
        self._refresh()

    def name_of(self, file: Path) -> str:
        """Relative to the table where it lies below it, so that both can be moved together."""
        place = Path(os.path.abspath(file))
        return (
            place.relative_to(self.path.parent) if self.path.parent in place.parents else place
        ).as_posix()

    def all(self) -> dict[Key, _Row]:
        with self._lock:
            self._refresh()
            return self._rows

    def decide(
        self, name: str, event: Event, verdict: Verdict, label: str, clear_s: Sequence[float] = ()
    ) -> None:
        """`clear_s` is the stretch around `event` in which nothing else was detected, if any."""
        written = {"accept": event.label, "reject": f"-{event.label}", "relabel": label}[verdict]
        cells = (name, str(event.start), str(event.end), written, verdict, event.label)
        row = dict(zip(_COLUMNS, cells, strict=True))
        row |= dict(zip(CLEAR_COLUMNS, map(str, clear_s), strict=False))
        row |= {"channel": str(self._channel)} if self._channel else {}
        key = key_of(name, event)
        with self._lock:
            earlier = self.all().get(key)
            self._save(key, (earlier or {}) | row)
            self._history.append((key, earlier))

    def undo(self) -> Key:
        """After a restart, the rows go from the last to the first."""
        with self._lock:
            if not (rows := self.all()):
                raise UsageError("There is no decision to undo.")
            key, earlier = self._history[-1] if self._history else (next(reversed(rows)), None)
            self._save(key, earlier)
            del self._history[-1:]
            return key

    def _save(self, key: Key, row: _Row | None) -> None:
        rows = {other: kept for other, kept in self._rows.items() if other != key}
        rows |= {} if row is None else {key: row}
        columns = list(dict.fromkeys([*self._columns, *(row or {})]))
        with text_file(self.path) as file:
            write_rows(
                file, [columns, *([r.get(name, "") for name in columns] for r in rows.values())]
            )
        self._rows, self._columns, self._stamp = rows, columns, stamp_of(self.path)

    def _refresh(self) -> None:
        """The user may have edited the table, and added columns of their own."""
        if (stamp := stamp_of(self.path)) == self._stamp:
            return
        sheets = read_sheets(self.path, None) if stamp else []
        self._rows = {}
        if sheets:
            heads = (
                n
                for n, row in enumerate(sheets[0][:MAX_TITLE_ROWS])
                if set(_COLUMNS) <= set(map(header_key, row.cells))
            )
            if (top := next(heads, None)) is None:
                raise EarmarkError(
                    f"{self.path} is not the table of a review. Name another with --reviews."
                )
            header, *body = sheets[0][top:]
            width = max(len(row.cells) for row in (header, *body))
            names = (header[n] or f"column{n + 1}" for n in range(width))
            own = {header_key(name): name for name in (*_COLUMNS, *CLEAR_COLUMNS)}
            self._columns = [own.get(header_key(name), name) for name in names]
            for line in body_below(header, body):
                row = {name: line[column] for column, name in enumerate(self._columns)}
                key = (
                    row["path"],
                    parse_number(row["start"]),
                    parse_number(row["end"]),
                    row["detected"],
                )
                self._rows[key if key not in self._rows else (*key[:3], f"line {line.line}")] = row
        self._stamp = stamp


def key_of(name: str, event: Event) -> Key:
    return name, event.start, event.end, event.label
