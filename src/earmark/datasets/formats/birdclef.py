"""BirdCLEF's training table, with a primary bird and a list of secondary ones for each clip."""

from earmark.datasets.formats.base import FileLabels, LabelFile
from earmark.datasets.formats.table import read_table
from earmark.tables.cells import parse_list

NAME = "BirdCLEF table"
_LABELS = ("primary_label", "secondary_labels")


def matches(file: LabelFile) -> bool:
    """Return whether `file` has BirdCLEF's label columns."""
    return file.table.has(*_LABELS) and "path" in file.table.columns


def read(file: LabelFile) -> FileLabels:
    """Read both kinds of bird as labels, since a secondary one is not absent."""
    table = file.table
    primary, secondary = map(table.column, _LABELS)
    if secondary in table.ignored or "+" in file.chosen_columns.get("label", ""):
        return read_table(file, table)
    found = read_table(file, table.with_roles(secondary=secondary))
    # Secondary birds are listed by their codes, also when another column is chosen as the label.
    labelled = [(entry, entry.row) for entry in found.entries if entry.row and entry.labels]
    names = {row[primary]: entry.labels[0] for entry, row in labelled}
    for entry, row in labelled:
        codes = parse_list(row[secondary])
        entry.labels += tuple(
            names.get(c, c) for c in (row[secondary].split() if codes is None else codes)
        )
    return found
