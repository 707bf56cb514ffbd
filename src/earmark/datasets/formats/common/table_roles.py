"""Checking the roles of a table's columns against their cells."""

import re

from earmark.datasets.formats.base import LabelFile
from earmark.datasets.options import TimeUnit, folder_level
from earmark.datasets.split_names import split_named
from earmark.tables.cells import is_missing
from earmark.tables.columns import Table, named_column
from earmark.tables.read import parse_number

_SOURCE_NAME = re.compile(
    r"(site|location|station|recorder|sensor|deployment|speaker|individual|participant|patient"
    r"|subject)(?:id|name|code)?|(animal|machine|client|video)id"
)


def with_checked_roles(file: LabelFile, table: Table) -> Table:
    """Return the table with only the roles that the cells of their columns bear out.

    Raises:
        EarmarkError: A column that the user named is missing, or the times are incomplete.
    """
    for role in {"path", "start", "end"} & file.chosen_columns.keys() if table.has_header else ():
        named_column(table.header, file.chosen_columns[role])
    table = _with_time_roles(table)
    roles = ("channel", "split", "group")
    values = {role: table.values(table.columns[role]) for role in roles if role in table.columns}
    is_real = {
        "channel": any(map(str.isdigit, values.get("channel", ()))),
        "split": any(map(split_named, values.get("split", ()))),
        "group": not all(map(is_missing, values.get("group", ()))),
        "label": folder_level(file.options.label_column) is None,
    }
    if file.options.group_by and "group" not in file.chosen_columns:
        is_real["group"] = False
    table = table.with_roles(**{role: None for role, real in is_real.items() if not real})
    for column in table.spare_columns() if "split" not in table.columns else ():
        cells = table.values(column)
        if len(cells) > 1 and all(map(split_named, cells)):
            return table.with_roles(split=column)
    return table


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
    """Return the unit that the names of the time columns give, or else seconds."""
    keys = [
        table.key(c) for role, c in table.columns.items() if role in ("start", "end", "duration")
    ]
    units: set[TimeUnit] = {
        "samples" if "sample" in key else "ms" if re.search(r"ms$|msec|milli", key) else "s"
        for key in keys
    }
    if len(units) > 1:
        raise table.header.error("its times are in different units. Give them all in seconds.")
    return units.pop() if units else "s"


def source_columns(table: Table, labels: list[int]) -> dict[str, int]:
    """Return the columns, such as `site` or `speaker_id`, that say where a clip comes from."""
    return {
        named[1] or named[2]: column
        for column in table.spare_columns()
        if (named := _SOURCE_NAME.fullmatch(table.key(column)))
        and column not in labels
        and not all(is_missing(row[column]) for row in table.body)
    }
