"""The scene sets of DCASE task 1: `meta.csv` or `meta.txt`, and `evaluation_setup/`."""

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.datasets.formats.table import read_table
from earmark.tables.read import read_sheets

NAME = "DCASE scene table"
_SETUP = "evaluation_setup"


def matches(file: LabelFile) -> bool:
    """Return whether `file` is the main table of a set that has an evaluation setup."""
    table = file.table
    is_old = file.path.name == "meta.txt" and not table.has_header and len(table.header.cells) < 4
    is_main = is_old or table.has("scene_label")
    return is_main and "path" in table.columns and file.path.with_name(_SETUP).is_dir()


def read(file: LabelFile) -> FileLabels:
    """Read the table with the official folds or, if there is only one, the official split."""
    table, setup = file.table, file.path.with_name(_SETUP)
    if not table.has_header:
        # The sets of 2016 and 2017 list a file, its scene and perhaps its location.
        table = table.with_roles(label=1, group=2 if len(table.header.cells) > 2 else None)
    found = read_table(file, table)
    found.companions = [setup]

    def listed(pattern: str) -> dict[str, str]:
        """The fold of each file that the lists name."""
        return {
            row[0]: path.stem.partition("_")[0].removeprefix("fold")
            for path in sorted(setup.glob(pattern))
            for sheet in read_sheets(path, file.options.encoding)
            for row in sheet
        }

    folds = listed("fold*_evaluate.*")
    if len(set(folds.values())) > 1:
        role, parts = "fold", folds
    else:
        role = "split"
        parts = dict.fromkeys(listed("fold1_train.*"), "train") | dict.fromkeys(folds, "test")
    found.columns[role] = _SETUP
    for entry in found.entries:
        if entry.file in parts and not entry.metadata[role]:
            entry.metadata = {**entry.metadata, role: parts[entry.file]}
    return found
