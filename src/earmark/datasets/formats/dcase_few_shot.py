"""The tables of DCASE's few-shot bioacoustics task: POS, NEG or UNK for each event and class."""

import copy
from dataclasses import replace
from pathlib import Path

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.datasets.formats.table import read_table
from earmark.datasets.path_fields import is_path_field
from earmark.tables.read import read_sheets

NAME = "DCASE few-shot table"
QUERY = "Q"
"""The one name that the validation sets give to the target sound of every recording."""


def matches(file: LabelFile) -> bool:
    """Return whether `file` has the task's columns."""
    return file.table.has("Audiofilename", "Starttime", "Endtime")


def read(file: LabelFile) -> FileLabels:
    """Read the events of `file`, and name `Q` as the task's lists of classes do."""
    if sum(map(bool, file.table.header.cells)) == 3 and not file.is_sidecar:
        return FileLabels([], is_model_output=True, is_foreign_output=True)  # A submission.
    if is_path_field(file.options.label_column):
        # Where folders name the classes, the marks still say which events are sure.
        file = copy.copy(file)
        file.options = replace(file.options, label_column=None)
    found = read_table(file, file.table)
    # The lists are downloaded beside `Development_Set/Validation_Set/SUBSET/`.
    found.companions = [
        path for folder in file.path.parents[:4] for path in folder.glob("DCASE*_classes.csv")
    ]
    name = _query_name(file.path, found.companions)
    for entry in found.entries:
        entry.labels = tuple(name if label == QUERY else label for label in entry.labels)
        if entry.file == file.path.name:
            entry.file = None  # The table gives its own name in place of its recording's.
    return found


def _query_name(table: Path, class_lists: list[Path]) -> str:
    """The lists have the columns dataset, recording, class_code and class_name."""
    rows = (row for path in class_lists for sheet in read_sheets(path) for row in sheet)
    return next(
        (r[3] for r in rows if r.cells[:3] == [table.parent.name, table.stem, QUERY]), QUERY
    )
