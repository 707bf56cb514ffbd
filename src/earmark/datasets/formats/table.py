"""Tables of clips or boxes, such as the metadata of ESC-50, UrbanSound8K and DCASE."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast

from earmark.audio.find import is_audio
from earmark.datasets.clips import Clip, Split
from earmark.datasets.formats.box import are_marked, read_channel, read_times
from earmark.datasets.formats.class_folders import folder_level
from earmark.datasets.locate import AudioLocator
from earmark.datasets.options import EACH_FILE, DataOptions
from earmark.datasets.raw_labels import RawLabels, fold_named, is_missing, split_named
from earmark.messages import count, log, some
from earmark.tables.columns import Table
from earmark.tables.read import Row, find_column, header_key, read_sheets

CLEAR_COLUMNS = ("clear_from", "clear_until")
_YES, _NO = {"1", "1.0", "true"}, {"0", "0.0", "false"}
_SOURCE_NAME = re.compile(
    r"(site|location|station|recorder|deployment|speaker|individual|participant|subject)"
    r"(?:id|name|code)?|(animal|machine|client)id"
)
Labeller = Callable[[Row], tuple[str, ...]]


def is_model_output(table: Table) -> bool:
    """Whether the table has the columns that earmark writes, or those of a DCASE submission."""
    onsets = [cell for row in table.body if (cell := row[table.columns.get("start")])]
    own = (("duration",), ("start", "end"), ("prediction",))
    first_label = table.body[0][table.columns.get("label")] if table.body else ""
    return (
        are_marked(onsets)
        or any(table.has("path", "label", "confidence", *names) for names in own)
        or bool(first_label and table.has("filename", "scene_label", first_label))
    )


def can_label(table: Table) -> bool:
    return "label" in table.columns or _only_spare(table) is not None or bool(_ticked(table))


def read_table(table: Table, locator: AudioLocator, options: DataOptions) -> RawLabels:
    path = table.header.source
    by_folder = folder_level(options.label_column) is not None
    labels_of = _labeller(table) if not by_folder else lambda row: (options.label_column or "",)
    columns = _usable_columns(table)
    if options.group_by == EACH_FILE or folder_level(options.group_by) is not None:
        columns.pop("group", None)
    sources = {} if options.group_by else _source_columns(table)
    official = _official_split(path, options.encoding) if table.has("scene_label") else {}
    default_split = _split_of_file(path)
    used = ", ".join(f"{role} from '{table.header[column]}'" for role, column in columns.items())
    log.info(f"{path}: {used}.")
    device = find_column(table.header, ("source_label", "device", "recorder", "site"))
    detected, *clear = (find_column(table.header, [name]) for name in ("detected", *CLEAR_COLUMNS))
    # A class that was never detected may be one that the model did not know.
    sought = tuple(sorted({f"-{row[detected]}" for row in table.body if row[detected]}))
    source, unlabelled = RawLabels(), []
    for row in table.body:
        name, labels = row[columns["path"]], labels_of(row)
        if not name and labels:
            raise row.error(f"the label '{labels[0]}' has no file.")
        if not labels and not is_audio(Path(name)) and not locator.has(name):
            continue  # A footer or a remark.
        _check_width(row, table)
        try:
            file = locator.locate(name, path)
        except FileNotFoundError:
            source.failures.append(f"{path}, line {row.line}: no such audio file: {name}")
            continue
        is_used = bool(labels) or "start" in columns
        clip = Clip(
            file,
            labels,
            channel=read_channel(row, columns.get("channel")),
            group=_source(row, table, columns["group"]) if is_used and "group" in columns else None,
            sources=tuple((n, _source(row, table, c)) for n, c in sources.items() if is_used),
            device=row[device] or None,
            fold=_fold(row, columns.get("fold")),
            split=_split(row, columns.get("split")) or official.get(name, default_split),
        )
        if any(row[columns.get(role)] for role in ("start", "end")):
            start_s, end_s = _times(row, columns)
            source.boxes.append(
                replace(clip, labels=labels or ("?",), start_s=start_s, end_s=end_s)
            )
            source.complete.append(clip)
            if all(row[column] for column in clear):
                start_s, end_s = read_times(row, *cast(list[int], clear))
                source.surroundings.append(
                    replace(clip, labels=sought, start_s=start_s, end_s=end_s, is_assumed=True)
                )
        elif labels:
            source.clips.append(clip)
        elif "start" in columns:
            source.complete.append(clip)
        else:
            unlabelled.append(row.line)
    if unlabelled:
        rows = count(len(unlabelled), "row")
        log.warning(f"{path}: left out {rows} without a label (line {some(unlabelled)}).")
    return source


def _usable_columns(table: Table) -> dict[str, int]:
    columns = dict(table.columns)
    # UrbanSound8K's times refer to the recordings that its clips were cut from.
    ignored = {"start", "end"} if table.has("slice_file_name", "fsID") else set()
    if "start" in columns and "end" not in columns and "duration" not in columns:
        raise table.header.error("has start times but no end times. Name them with --end-column.")
    if "end" in columns and "start" not in columns:
        if table.has("offset", "duration"):
            columns["start"] = columns.pop("end")
        else:
            raise table.header.error("has end times but no start times. Use --start-column.")
    if "end" in columns or "start" not in columns:
        ignored.add("duration")
    if "channel" in columns and not any(row[columns["channel"]].isdigit() for row in table.body):
        ignored.add("channel")
    if "split" in columns and not any(split_named(row[columns["split"]]) for row in table.body):
        ignored.add("split")
    if "group" in columns and all(is_missing(row[columns["group"]]) for row in table.body):
        ignored.add("group")
    return {role: column for role, column in columns.items() if role not in ignored}


def _source_columns(table: Table) -> dict[str, int]:
    """The columns, such as `site` or `speaker_id`, that say where a clip comes from."""
    return {
        named[1] or named[2]: column
        for column in table.spare_columns()
        if (named := _SOURCE_NAME.fullmatch(header_key(table.header[column])))
        and not all(is_missing(row[column]) for row in table.body)
    }


def _source(row: Row, table: Table, column: int) -> str:
    if is_missing(row[column]):
        raise row.error(
            f"'{table.header[column]}' is {row[column] or 'blank'}, so this clip could share its "
            "source with any other. Fill it in, or choose another column with --group-by "
            "('file' if each recording is its own source)."
        )
    return row[column].casefold()


def _check_width(row: Row, table: Table) -> None:
    if any(row.cells[len(table.header.cells) :]):
        raise row.error("has more cells than the header. Quote any cell that holds the separator.")


def _times(row: Row, columns: dict[str, int]) -> tuple[float, float]:
    if "end" in columns:
        return read_times(row, columns["start"], columns["end"])
    start_s, _ = read_times(row, columns["start"], columns["start"])
    duration_s, _ = read_times(row, columns["duration"], columns["duration"])
    return start_s, start_s + duration_s


def _fold(row: Row, column: int | None) -> str | None:
    fold = fold_named(row[column])
    if fold and fold.startswith("#"):
        raise row.error(f"the fold is the spreadsheet error {row[column]}.")
    return None if column is None else fold or ""


def _split(row: Row, column: int | None) -> Split | None:
    if row[column] and split_named(row[column]) is None:
        raise row.error(f"'{row[column]}' is not a split. Use train, validation or test.")
    return split_named(row[column])


def _split_of_file(path: Path) -> Split | None:
    """`train.csv` and AudioFolder's `train/metadata.csv`."""
    words = [path.parent.name] if path.stem.casefold() == "metadata" else []
    return next(filter(None, map(split_named, words + re.split(r"[\s._-]", path.stem))), None)


def _official_split(meta: Path, encoding: str | None) -> dict[str, Split]:
    lists: dict[str, Split] = {"fold1_train": "train", "fold1_evaluate": "test"}
    return {
        row[0]: split
        for stem, split in lists.items()
        for listing in sorted(meta.parent.glob(f"evaluation_setup/{stem}.*"))
        for sheet in read_sheets(listing, encoding)
        for row in sheet
    }


def _labeller(table: Table) -> Labeller:
    if "label" not in table.columns and (ticked := _ticked(table)):
        return lambda row: (
            tuple(table.header[c] for c in ticked if row[c].casefold() in _YES) or ("background",)
        )
    column = table.columns.get("label", _only_spare(table))
    if column is None or ("label" not in table.columns and _folders_compete(table, column)):
        names = ", ".join(filter(None, table.header.cells))
        raise table.header.error(
            f"which of {names} is the label? Name it with --label-column, "
            "or give that folder1 if the folders are the classes."
        )
    table.columns["label"] = column
    return lambda row: (row[column],) if row[column] else ()


def _folders_compete(table: Table, column: int) -> bool:
    """A table beside class folders may only hold facts about their files, such as the site."""
    paths = (row[table.columns["path"]].replace("\\", "/") for row in table.body)
    folders = {path.parent.name.casefold() for path in map(Path, paths) if is_audio(path)}
    return len(folders) > 1 and folders.isdisjoint(row[column].casefold() for row in table.body)


def _only_spare(table: Table) -> int | None:
    spare = table.spare_columns()
    return spare[0] if len(spare) == 1 and not _ticked(table) else None


def _ticked(table: Table) -> list[int]:
    """The columns of a table that has one column of 0 and 1 for each class."""
    spare = [column for column in table.spare_columns() if table.header[column]]
    cells = {row[column].casefold() for row in table.body for column in spare}
    return spare if table.has_header and cells - {""} <= _YES | _NO else []
