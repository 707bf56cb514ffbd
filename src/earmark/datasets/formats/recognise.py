"""Telling the annotation formats apart by their content."""

from pathlib import Path

from earmark.audio.find import is_audio
from earmark.datasets.formats import audacity, dcase, event_table, label_studio, raven
from earmark.datasets.formats.box import Annotations
from earmark.errors import EarmarkError
from earmark.files import PathLike
from earmark.tables.read import (
    MAX_TITLE_ROWS,
    Row,
    body_below,
    header_key,
    parse_number,
    read_json,
    read_sheets,
)


def read_annotations(
    path: PathLike, *, label_column: str | None = None, encoding: str | None = None
) -> Annotations:
    """Read a Raven, Audacity, DCASE or Label Studio file."""
    path = Path(path)
    found = from_json(path, encoding)
    if found is None:
        sheets = read_sheets(path, encoding)
        found = from_rows(sheets[0], label_column) if sheets else Annotations([])
    if found is None:
        raise EarmarkError(f"{path}: not a Raven, Audacity, DCASE or Label Studio event list.")
    return found


def from_json(path: Path, encoding: str | None) -> Annotations | None:
    if path.suffix.lower() == ".json" and label_studio.is_export(
        tasks := read_json(path, encoding)
    ):
        return label_studio.read(tasks, path)
    return None


def from_rows(rows: list[Row], label_column: str | None) -> Annotations | None:
    if (header := raven.header_row(rows)) is not None:
        return raven.read(rows[header:], label_column)
    rows = [_split_at_spaces(row) for row in rows]
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if list(map(header_key, filter(None, row.cells))) == list(map(header_key, dcase.HEADER)):
            return dcase.read(body_below(row, rows[index + 1 :]), first=1)
    if (header := event_table.header_row(rows)) is not None:
        return event_table.read(rows[header:], label_column)
    for index, row in enumerate(rows):
        numeric = [parse_number(row[column]) is not None for column in range(4)]
        onset = next((c for c in range(3) if numeric[c] and numeric[c + 1]), None)
        if onset is not None:
            events = [above for above in rows[:index] if not _is_title(above, onset)] + rows[index:]
            return dcase.read(events, onset) if onset else audacity.read(events)
    return None


def _is_title(row: Row, onset: int) -> bool:
    """Above the first good event may also stand a faulty one, or a recording that has none."""
    has_time = any(parse_number(row[column]) is not None for column in (onset, onset + 1))
    return not has_time and not (onset and is_audio(Path(row[0])))


def _split_at_spaces(row: Row) -> Row:
    words = row[0].split(maxsplit=2)
    typed = len(row.cells) == 1 and len(words) == 3 and None not in map(parse_number, words[:2])
    return Row(row.source, row.line, words) if typed else row
