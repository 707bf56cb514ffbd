"""FSD50K's `dev.csv` and `eval.csv`."""

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.datasets.formats.table import read_table

NAME = "FSD50K table"


def matches(file: LabelFile) -> bool:
    """Return whether `file` has FSD50K's columns."""
    return file.table.has("fname", "labels", "mids")


def read(file: LabelFile) -> FileLabels:
    """Read the ground truth, which takes the place of the raw tables in `FSD50K.metadata`."""
    found = read_table(file, file.table)
    for entry in found.entries:
        entry.labels = tuple(label for cell in entry.labels for label in cell.split(","))
    folder = file.path.parent
    if folder.name == "FSD50K.ground_truth":
        others = (folder.with_name(name) for name in ("FSD50K.metadata", "FSD50K.doc"))
        found.companions = [folder / "vocabulary.csv", *others]
    return found
