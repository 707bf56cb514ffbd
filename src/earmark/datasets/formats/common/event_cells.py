"""Reading and validating the times, bands and channels of events."""

import math
import re

from earmark.datasets.formats.base import Band
from earmark.tables.header import has_audio_suffix
from earmark.tables.read import Row, parse_number


def valid_times(start: float, end: float) -> tuple[float, float]:
    """Return `start` and `end` as floats, or raise `ValueError` if no event can have them."""
    if not 0 <= float(start) <= float(end) < math.inf:
        raise ValueError(f"an event cannot start at {start} and end at {end}")
    return float(start), float(end)


def read_times(row: Row, start: int | None, end: int | None) -> tuple[float, float]:
    """Read the times of an event, in the unit of its table.

    Args:
        row: A row of a table.
        start: The column of the start.
        end: The column of the end.

    Raises:
        EarmarkError: One is blank, negative or no number, or the end comes first.
    """
    start_s, end_s = row.number(start), row.number(end)
    if start_s is None or end_s is None:
        raise row.error("needs both a start and an end time.")
    if not 0 <= start_s <= end_s:
        raise row.error(
            f"cannot start at {row[start]} s and end at {row[end]} s. If the second column holds "
            "durations, call it 'duration' in a header."
        )
    return start_s, end_s


def read_span(row: Row, start: int, duration: int | None) -> tuple[float, float]:
    """Like `read_times`, from the columns of `row` that hold a `start` and perhaps a `duration`."""
    onset = read_times(row, start, start)[0]
    return onset, onset + (0 if duration is None else read_times(row, duration, duration)[0])


def read_band(row: Row, low: int | None, high: int | None, hz_per_unit: float = 1) -> Band:
    """Read the band of an event.

    Args:
        row: A row of a table.
        low: The column of the lower edge, if there is one.
        high: The column of the upper edge, if there is one.
        hz_per_unit: 1000 for columns in kHz.

    Returns:
        The edges in Hz. A blank or negative edge is open, and gives `None`.

    Raises:
        EarmarkError: An edge is no number, or the band is upside down.
    """
    edges = row.number(low), row.number(high)
    low_hz, high_hz = (None if hz is None or hz < 0 else hz * hz_per_unit for hz in edges)
    if low_hz and high_hz and low_hz > high_hz:
        raise row.error(
            f"a band cannot run from {row[low]} up to {row[high]}. "
            "Write frequencies without a thousands separator, the lower one first."
        )
    return low_hz, high_hz


def read_channel(row: Row, column: int | None) -> int | None:
    """Return the channel in `column` of `row` as it is written, or `None` if it is blank.

    Raises:
        EarmarkError: It is not a whole number from 0 up.
    """
    channel = row.number(column)
    if channel is not None and (channel < 0 or not channel.is_integer()):
        raise row.error(f"'{row[column]}' is not a channel. Give a whole number.")
    return None if channel is None else int(channel)


def as_labels(cell: str) -> tuple[str, ...]:
    """Return the label in `cell`, or none if it is blank."""
    return (cell,) if cell else ()


def rows_below_title(rows: list[Row], onset: int) -> list[Row]:
    """Return the rows of a headerless list without its title, or none if no row has two times.

    Args:
        rows: The whole file.
        onset: The column of the start times. The end times follow it.
    """
    first = next((n for n, row in enumerate(rows) if are_numbers(row, onset, onset + 1)), None)
    if first is None:
        return []
    # Above the first good event may also stand a faulty one, or a recording that has none.
    return [
        row
        for row in rows[:first]
        if are_numbers(row, onset) or are_numbers(row, onset + 1) or has_audio_suffix(row[0])
    ] + rows[first:]


def are_numbers(row: Row, *columns: int) -> bool:
    """Return whether `row` has a number in each of `columns`."""
    return all(parse_number(row[column]) is not None for column in columns)


def are_scores(rows: list[Row], column: int) -> bool:
    """Return whether `column` of `rows` holds only decimal fractions, as a model's scores are."""
    return all(re.fullmatch(r"0[.,]\d+|1[.,]0+", row[column]) for row in rows)
