"""The tables of DCASE's few-shot bioacoustics task: POS, NEG or UNK for each event and class."""

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.datasets.formats.table import read_table
from earmark.datasets.labels import NO_CLASS
from earmark.datasets.path_fields import is_path_field
from earmark.tables.read import find_column

NAME = "DCASE few-shot table"
QUERY = "Q"
"""The one name that the validation sets give to the target sound of every recording."""


def matches(file: LabelFile) -> bool:
    """Return whether `file` has the task's columns."""
    return file.table.has("Audiofilename", "Starttime", "Endtime")


def read(file: LabelFile) -> FileLabels:
    """Read the events of `file`. Where folders name the classes, `Q` still says which are sure."""
    query = find_column(file.table.header, [QUERY])
    is_by_folder = query is not None and is_path_field(file.options.label_column)
    found = read_table(file, file.table.with_roles(mark=query if is_by_folder else None))
    for entry in found.entries:
        if entry.file == file.path.name:
            entry.file = None  # The table gives its own name in place of its recording's.
        if is_by_folder and entry.row and (mark := entry.row[query].upper()) != "POS":
            entry.labels = (NO_CLASS if mark == "NEG" else "?",)
    return found
