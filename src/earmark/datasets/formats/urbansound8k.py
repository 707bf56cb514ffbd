"""UrbanSound8K's `metadata/UrbanSound8K.csv`."""

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.datasets.formats.table import read_table

NAME = "UrbanSound8K table"


def matches(file: LabelFile) -> bool:
    """Return whether `file` has UrbanSound8K's columns."""
    return file.table.has("slice_file_name", "fsID")


def read(file: LabelFile) -> FileLabels:
    """Read whole clips: the times refer to the recordings that they were cut from."""
    return read_table(file, file.table.ignoring(["start", "end"]))
