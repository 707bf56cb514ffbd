"""Any table of clips or events. Published sets adjust their `Table` and call `read_table`."""

import re
from dataclasses import replace

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import (
    read_band,
    read_channel,
    read_span,
    read_times,
)
from earmark.datasets.formats.common.label_columns import (
    RATER,
    LabelColumns,
    find_label_columns,
    marked_columns,
    stray_marks,
)
from earmark.datasets.formats.common.metadata import read_metadata, with_source_roles
from earmark.datasets.formats.common.model_output import (
    has_own_layout,
    is_model_output,
    score_column,
)
from earmark.datasets.formats.common.table_roles import time_unit, with_checked_roles
from earmark.datasets.formats.common.unused_columns import account_for_columns
from earmark.datasets.path_fields import is_path_field
from earmark.datasets.split_names import fold_named, is_fold_name, split_in_name, split_named
from earmark.errors import EarmarkError
from earmark.messages import count, some
from earmark.tables.cells import is_missing, without_thousands
from earmark.tables.columns import Table
from earmark.tables.header import has_audio_suffix
from earmark.tables.read import Row, parse_number

NAME = "table"


def matches(file: LabelFile) -> bool:
    """Return whether a column names recordings, or the rows are the events of one."""
    columns = file.table.columns
    if "path" in columns:
        # In a JSON object that describes one recording, its name is a value among others.
        return not (isinstance(file.json, dict) and file.table.header[columns["path"]] == "value")
    return "start" in columns and ("label" in columns or file.is_sidecar)


def read(file: LabelFile) -> FileLabels:
    """Read a table by the names and the cells of its columns."""
    return read_table(file, file.table)


def read_table(file: LabelFile, table: Table) -> FileLabels:
    """Read the rows of a table.

    Args:
        file: The table's file.
        table: Its rows and the roles of its columns.

    Returns:
        An entry for each row and rater. A table without labels gives only their metadata, and
        says so in `lacks`.

    Raises:
        EarmarkError: A row is faulty, or a column is ambiguous.
    """
    table, found = with_checked_roles(file, table), FileLabels([])
    columns, spare = table.columns, table.spare_columns()
    score = score_column(table)
    rater = next((c for c in spare if re.fullmatch(f"{RATER}(id|name)?", table.key(c))), None)
    aside = [table.header[column] for column in (score, rater) if column is not None]
    labels = _label_columns(file, table.ignoring(aside))
    label_columns = labels.columns if labels else []
    found.is_model_output = is_model_output(table, label_columns)
    if found.is_model_output and not file.options.reviewed and file.locator:
        found.is_foreign_output = not has_own_layout(table)
        return found
    if labels is None:
        found.lacks["label"] = _no_label_error(file, table)
        found.may_hold_labels = bool(spare) or "label" in table.columns
    for role in {"group", "fold"} & file.chosen_columns.keys() - columns.keys():
        found.lacks[role] = table.no_such_column(file.chosen_columns[role])
    label_names = [table.header[column] for column in label_columns]
    device = table.find("source_label", "device", "recorder", "site")
    table = with_source_roles(file, table, label_names).with_roles(rater=rater, device=device)
    found.columns = table.names() | ({"label": "+".join(label_names)} if label_names else {})
    found.unused_columns = account_for_columns(file, table, label_columns)
    found.time_unit = time_unit(table)
    _read_rows(file, table.with_roles(score=score), labels, found)
    return found


def _read_rows(
    file: LabelFile, table: Table, labels: LabelColumns | None, found: FileLabels
) -> None:
    columns = table.columns
    own_parts = _parts_in_name(file) if "path" in columns else {}
    has_khz = "high" in columns and table.key(columns["high"]).endswith("khz")
    times = [columns.get(role) for role in ("start", "end", "duration")]
    band = columns.get("low"), columns.get("high")
    unlabelled = []
    for row in without_thousands(table.body, times, band) if "start" in columns else table.body:
        name = row[columns["path"]] if "path" in columns else None
        ratings = {who: of(row) for who, of in labels.labellers.items()} if labels else {None: ()}
        written = next(filter(None, ratings.values()), ())
        is_event = not (is_missing(row[times[0]]) and is_missing(row[times[1]]))
        if name == "" and written:
            raise row.error(f"the label '{written[0]}' has no file.")
        if not written and not (_is_recording(file, name) if name is not None else is_event):
            continue  # A footer or a remark.
        if labels and not written and "start" not in columns:
            unlabelled.append(row.line)
            continue
        if any(row.cells[len(table.header.cells) :]):
            raise row.error(
                "has more cells than the header. Quote any cell that holds the separator."
            )
        metadata = read_metadata(row, table)
        metadata |= {role: part for role, part in own_parts.items() if not metadata[role]}
        entry = Entry(name, metadata=metadata, row=row)
        entry.channel = read_channel(row, columns.get("channel"))
        if is_event:
            entry.times = _times(row, table)
            entry.band_hz = read_band(row, *band, 1000 if has_khz else 1)
            entry.confidence = parse_number(row[columns.get("score")])
        found.entries += [
            replace(entry, labels=own, rater=who or row[columns.get("rater")] or None)
            for who, own in ratings.items()
            if own or not written
        ]
    if "start" in columns and not table.body and file.is_sidecar:
        found.entries.append(Entry(None))
    if unlabelled:
        rows = count(len(unlabelled), "row")
        found.notes.append(
            f"{file.path}: left out {rows} without a label (line {some(unlabelled)})."
        )


def _label_columns(file: LabelFile, table: Table) -> LabelColumns | None:
    field = file.options.label_column
    if is_path_field(field) and len(table.header.cells) > 1:
        # That part of its path takes the place of this label once the recording is found.
        return LabelColumns([], {None: lambda row: (field or "",)})
    if "start" in table.columns and not table.body:
        return LabelColumns([], {})
    return find_label_columns(file, table)


def _times(row: Row, table: Table) -> tuple[float, float]:
    start, end = table.columns["start"], table.columns.get("end")
    return (
        read_span(row, start, table.columns["duration"])
        if end is None
        else read_times(row, start, end)
    )


def _no_label_error(file: LabelFile, table: Table) -> EarmarkError:
    if chosen := file.chosen_columns.get("label"):
        return table.no_such_column(chosen)
    names = ", ".join(filter(None, table.header.cells))
    more = "" if table.has_header else " Name any times with --start-column and --end-column."
    for name, cell in stray_marks(table).items():
        more += f" '{name}' would be a class, but holds '{cell}' in place of yes or no."
    varying = [c for c in table.spare_columns() if len({row[c] for row in table.body}) > 1]
    if marked := marked_columns(table, varying):
        classes = "+".join(table.header[column] for column in marked)
        more += f" If the yes-or-no columns are the classes, add --label-column '{classes}'."
    return EarmarkError(
        f"{file.path}: which of {names} is the label? Name it with --label-column (several as "
        f"a+b), or give that folder1 if the folders are the classes.{more}"
    )


def _is_recording(file: LabelFile, name: str) -> bool:
    return has_audio_suffix(name) or bool(name and (not file.locator or file.locator.has(name)))


def _parts_in_name(file: LabelFile) -> dict[str, str]:
    """`train.csv`, `testing_list.txt`, `fold1.csv` `train/metadata.csv`, `train/0.parquet`."""
    path = file.path
    is_by_folder = re.fullmatch(r"(?i)metadata\.\w+|\d+\.parquet", path.name)
    parts = {
        "split": split_named(path.parent.name) if is_by_folder else split_in_name(path.stem),
        "fold": fold_named(path.stem) if is_fold_name(path.stem) else None,
    }
    return {role: part for role, part in parts.items() if part and not file.is_sidecar}
