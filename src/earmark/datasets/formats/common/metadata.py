"""The columns that say where a clip comes from, and which split or fold it is in."""

import re
from collections.abc import Collection
from typing import Any

from earmark.datasets.formats.base import LabelFile
from earmark.datasets.labels import spelling_key
from earmark.datasets.split_names import fold_named, split_named
from earmark.tables.cells import is_missing, is_spreadsheet_error
from earmark.tables.columns import USUAL_NAMES, Table
from earmark.tables.read import Row

_SOURCES = ("site", "location", "station", "recorder", "sensor", "deployment", "speaker",
    "individual", "participant", "patient", "subject", "actor")  # fmt: skip
_SOURCES_WITH_ID = ("animal", "machine", "client", "video")
SOURCE_NAME = re.compile(
    rf"({'|'.join(_SOURCES)})(?:id|name|code)?|({'|'.join(_SOURCES_WITH_ID)})id"
)


def source_columns(table: Table) -> dict[str, int]:
    """Return the spare columns of `table` that name a source, as `speaker` for `speaker_id`."""
    return {
        named[1] or named[2]: column
        for column in table.spare_columns()
        if (named := SOURCE_NAME.fullmatch(table.key(column)))
        and not all(is_missing(row[column]) for row in table.body)
    }


def with_source_roles(file: LabelFile, table: Table, labels: Collection[str] = ()) -> Table:
    """Give each source column a role, but for those named in `labels` and if `file` has groups."""
    if file.options.group_by:
        return table
    return table.with_roles(**source_columns(table.ignoring(labels)))


def with_split_role(table: Table) -> Table:
    """Return `table` with a `split` role only if the cells of a column name splits."""
    if (named := table.columns.get("split")) is not None:
        if any(map(split_named, table.values(named))):
            return table
        table = table.with_roles(split=None)
    for column in table.spare_columns():
        cells = table.values(column)
        if len(cells) > 1 and all(map(split_named, cells)):
            return table.with_roles(split=column)
    return table


def with_metadata_roles(file: LabelFile, table: Table) -> Table:
    """Return `table` with the split, fold and group roles, less the columns that `file` ignores."""
    table = table.ignoring(file.options.ignore_columns)
    names = {role: USUAL_NAMES[role] for role in ("split", "fold")}
    names |= {
        role: [name] for role, name in file.chosen_columns.items() if role in ("fold", "group")
    }
    found = {role: table.find(*own) for role, own in names.items()}
    roles = {role: column for role, column in found.items() if column not in table.ignored}
    return with_split_role(table.with_roles(**roles))


def read_metadata(row: Row, table: Table) -> dict[str, Any]:
    """Read the `Entry.metadata` of a row.

    Args:
        row: A row of the table's body.
        table: Its `group`, `device`, `fold`, `split` and source roles are read.

    Raises:
        EarmarkError: A source is blank, or a cell is no split or fold.
    """
    group, device, fold, split = map(table.columns.get, ("group", "device", "fold", "split"))
    sources = {r: c for r, c in table.columns.items() if r in _SOURCES or r in _SOURCES_WITH_ID}
    if row[split] and split_named(row[split]) is None:
        raise row.error(f"'{row[split]}' is not a split. Use train, validation or test.")
    if is_spreadsheet_error(row[fold]) and row[fold].casefold() != "#n/a":
        raise row.error(f"the fold is the spreadsheet error {row[fold]}.")
    return {
        "group": None if group is None else _source(row, table, group),
        "sources": tuple((name, _source(row, table, c)) for name, c in sources.items()),
        "device": row[device] or None,
        "fold": None if fold is None else fold_named(row[fold]) or "",
        "split": split_named(row[split]),
    }


def _source(row: Row, table: Table, column: int) -> str:
    if is_missing(row[column]):
        raise row.error(
            f"'{table.header[column]}' is {row[column] or 'blank'}, so this clip could share its "
            "source with any other. Fill it in, or choose another column with --group-by "
            "('file' if each recording is its own source)."
        )
    return spelling_key(row[column])
