"""ESC-50's `meta/esc50.csv`."""

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.datasets.formats.table import read_table

NAME = "ESC-50 table"


def matches(file: LabelFile) -> bool:
    """Return whether `file` has ESC-50's columns."""
    return file.table.has("filename", "fold", "target", "category", "esc10", "src_file")


def read(file: LabelFile) -> FileLabels:
    """Read the table. The workbook beside it holds listeners' answers, which are not labels."""
    found = read_table(file, file.table)
    found.companions = [file.path.with_name("esc50-human.xlsx")]
    return found
