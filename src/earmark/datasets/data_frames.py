"""A DataFrame as labelled data. It is saved as a table, so that every rule for tables holds."""

import csv
import hashlib
import io
import os
from pathlib import Path
from typing import Any, Protocol, TypeIs

from earmark.errors import needs_extra
from earmark.files import cache_folder, text_file
from earmark.tables.header import has_audio_suffix


class DataFrame(Protocol):
    """A table of pandas, Polars or PyArrow."""

    @property
    def columns(self) -> Any:
        """Its columns."""


def is_frame(data: object) -> TypeIs[DataFrame]:
    """Return whether `data` is a DataFrame, without importing any library that has one."""
    return hasattr(data, "columns")


def saved_table(frame: DataFrame) -> Path:
    """Write `frame` to the cache as CSV, under a name that depends on its content alone.

    A pandas index that has names gives columns too. Relative paths count from the current folder.
    """
    with needs_extra():
        import narwhals

    native: Any = frame
    if any(getattr(getattr(native, "index", None), "names", ())):
        native = native.reset_index(drop=set(native.index.names) <= set(native.columns))
    table = narwhals.from_native(native, eager_only=True)
    columns = (
        [
            "" if is_missing else _cell(value)
            for value, is_missing in zip(column.to_list(), column.is_null(), strict=True)
        ]
        for column in table.iter_columns()
    )
    csv.writer(text := io.StringIO()).writerows([table.columns, *zip(*columns, strict=True)])
    digest = hashlib.sha256(text.getvalue().encode(errors="backslashreplace")).hexdigest()
    path = cache_folder() / "frames" / digest[:16] / "DataFrame.csv"
    if not path.exists():
        with text_file(path) as file:
            file.write(text.getvalue())
    return path


def _cell(value: Any) -> object:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple | set):
        return repr(sorted(map(str, value)))
    if isinstance(value, str | os.PathLike) and has_audio_suffix(name := os.fspath(value)):
        return os.path.abspath(name) if os.path.isfile(name) else name
    return value
