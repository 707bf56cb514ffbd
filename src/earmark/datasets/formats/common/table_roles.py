"""Checking the roles of a table's columns against their cells."""

import re

from earmark.datasets.formats.base import LabelFile
from earmark.datasets.formats.common.metadata import with_split_role
from earmark.datasets.options import TimeUnit
from earmark.datasets.path_fields import is_path_field
from earmark.tables.cells import is_missing
from earmark.tables.columns import Table
from earmark.tables.read import parse_number

_UNIT_NAMES: dict[TimeUnit, str] = {
    "samples": r"sample",
    "ms": r"(?<!ss)(ms$|msec)|milli",  # ELAN's `ss.msec` and `hh:mm:ss.ms` are seconds.
    "min": r"minute|(start|begin|onset|end|stop|offset|duration)(time)?min$",
}


def with_checked_roles(file: LabelFile, table: Table) -> Table:
    """Return a table with only the roles that the cells of their columns bear out.

    Args:
        file: The table's file, with the user's options.
        table: Its rows, and the roles that the names of its columns suggest.

    Raises:
        EarmarkError: A column that the user named is missing, or the times are incomplete.
    """
    for role in {"path", "start", "end"} & file.chosen_columns.keys() if table.has_header else ():
        table.column(file.chosen_columns[role])
    table = _with_time_roles(table)
    roles = ("channel", "group")
    values = {role: table.values(table.columns[role]) for role in roles if role in table.columns}
    is_real = {
        "channel": any(map(str.isdigit, values.get("channel", ()))),
        "group": not all(map(is_missing, values.get("group", ()))),
        "label": not is_path_field(file.options.label_column),
    }
    if file.options.group_by and "group" not in file.chosen_columns:
        is_real["group"] = False
    unreal = {role: None for role, real in is_real.items() if not real}
    return with_split_role(table.with_roles(**unreal))


def _with_time_roles(table: Table) -> Table:
    columns = table.columns
    if "start" not in columns and {"end", "duration"} <= columns.keys():
        is_offset = table.key(columns["end"]).startswith("offset")
        table = table.with_roles(start=columns["end"], end=None) if is_offset else table
    names = {r: table.header[c] for r, c in table.columns.items() if r in ("start", "end")}
    remedy = " ".join(f"--ignore-column '{name}'" for name in names.values())
    remedy = f"If the times are not positions in these files, add {remedy}."
    if "start" in names and "end" not in names and "duration" not in columns:
        raise table.header.error(f"has start times but no end times. Use --end-column. {remedy}")
    if "end" in names and "start" not in names:
        raise table.header.error(f"has end times but no start times. Use --start-column. {remedy}")
    if not names:
        return table.with_roles(duration=None, low=None, high=None)
    cells = [row[table.columns["start"]] for row in table.body]
    if any(cells) and all(parse_number(cell) is None for cell in cells):
        raise table.header.error(f"'{names['start']}' holds no seconds. {remedy}")
    return table.with_roles(duration=None) if "end" in names else table


def time_unit(table: Table) -> TimeUnit:
    """Return the unit that the names of the time columns of `table` give, or else seconds.

    Raises:
        EarmarkError: They give different units.
    """
    keys = [
        table.key(c) for role, c in table.columns.items() if role in ("start", "end", "duration")
    ]
    units: set[TimeUnit] = {
        next((unit for unit, name in _UNIT_NAMES.items() if re.search(name, key)), "s")
        for key in keys
    }
    if len(units) > 1:
        raise table.header.error("its times are in different units. Give them all in seconds.")
    return units.pop() if units else "s"
