"""The scene sets of DCASE task 1: `meta.csv` or `meta.txt`, and `evaluation_setup/`."""

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.datasets.formats.common.dcase_setup import SETUP, with_setup
from earmark.datasets.formats.table import read_table

NAME = "DCASE scene table"


def matches(file: LabelFile) -> bool:
    """Return whether `file` is the main table of a set that has an evaluation setup."""
    table = file.table
    is_old = file.path.name == "meta.txt" and not table.has_header and len(table.header.cells) < 4
    is_main = is_old or table.has("scene_label")
    return is_main and "path" in table.columns and file.path.with_name(SETUP).is_dir()


def read(file: LabelFile) -> FileLabels:
    """Read the table with the official folds or, if there is only one, the official split."""
    table = file.table
    if not table.has_header:
        # The sets of 2016 and 2017 list a file, its scene and perhaps its location.
        table = table.with_roles(label=1, group=2 if len(table.header.cells) > 2 else None)
    return with_setup(file, read_table(file, table))
