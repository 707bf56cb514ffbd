"""Finding the header of a table below its title rows, or finding that it has none."""

from collections.abc import Callable, Collection
from itertools import takewhile
from pathlib import Path

from earmark.audio.find import is_audio
from earmark.tables.read import MAX_TITLE_ROWS, Row, body_below, header_key, parse_number


def has_audio_suffix(cell: str) -> bool:
    """Return whether `cell` ends like the name of an audio file."""
    return "." in cell and is_audio(Path(cell))


def split_header(
    rows: list[Row], known: Collection[str], is_recording: Callable[[str], bool]
) -> tuple[Row, list[Row]]:
    """Split a sheet into its header and its body.

    Args:
        rows: The sheet, which is not empty.
        known: The `header_key` of each column name that is expected.
        is_recording: Whether a cell names a recording, perhaps without its suffix.

    Returns:
        The header and the rows below it. A table without a header gets one on line 0, with the
        names `column1`, `column2` and so on.
    """
    top = rows[:MAX_TITLE_ROWS]
    above = list(takewhile(lambda row: not any(map(has_audio_suffix, row.cells)), top))
    has_data_row = len(above) < len(top)

    def rank(index: int) -> tuple[int, int, int]:
        names = sum(header_key(cell) in known for cell in top[index].cells)
        return names, _width(top[index]), index if has_data_row else -index

    # The row with the most known names wins over a title such as "File: labels.csv".
    for names, _, position in sorted(map(rank, range(len(above))), reverse=True):
        index = abs(position)
        if names and (has_data_row or not _is_data(top[index], top, is_recording=None)):
            return top[index], body_below(top[index], rows[index + 1 :])
    if has_data_row:
        candidates, least_width = above, max(2, _width(top[len(above)]) - 1)
    else:
        candidates = list(takewhile(lambda row: not _is_data(row, top, is_recording), top))
        least_width = max(map(_width, top))
    for index, row in reversed(list(enumerate(candidates))):
        is_wordy = has_data_row or all(parse_number(cell) is None for cell in row.cells)
        if _width(row) >= least_width and is_wordy:
            return row, body_below(row, rows[index + 1 :])
    numbered = [f"column{number + 1}" for number in range(max(len(row.cells) for row in top))]
    return Row(top[0].source, 0, numbered), rows[len(above) :] if has_data_row else rows


def _is_data(row: Row, others: list[Row], is_recording: Callable[[str], bool] | None) -> bool:
    """A word that recurs down its column is a value, unless the whole header recurs."""
    keys = list(map(header_key, row.cells))
    words = [(n, cell) for n, cell in enumerate(row.cells) if cell and parse_number(cell) is None]
    return any(
        any(other[n] == cell for n, cell in words) and list(map(header_key, other.cells)) != keys
        for other in others
    ) or bool(is_recording and any(map(is_recording, filter(None, row.cells))))


def _width(row: Row) -> int:
    return sum(map(bool, row.cells))
