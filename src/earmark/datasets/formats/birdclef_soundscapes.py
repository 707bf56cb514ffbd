"""BirdCLEF's labelled soundscapes, in windows of 5 s. A window without a row is unlabelled."""

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.fields import read_times
from earmark.datasets.formats.table import read_table
from earmark.datasets.labels import NO_CLASS
from earmark.datasets.split_names import split_in_name
from earmark.tables.columns import named_column

NAME = "BirdCLEF soundscape table"
_BY_END = ("audio_id", "site", "seconds", "birds")
_WINDOW_S = 5


def matches(file: LabelFile) -> bool:
    """Return whether `file` has the columns of 2021, or the name and the columns of 2026."""
    has_spans = file.table.has("filename", "start", "end", "primary_label")
    return file.table.has(*_BY_END) or (has_spans and "soundscape" in file.path.name)


def read(file: LabelFile) -> FileLabels:
    """Read each window as an event."""
    found = _by_end(file) if file.table.has(*_BY_END) else read_table(file, file.table)
    found.is_partial = True
    return found


def _by_end(file: LabelFile) -> FileLabels:
    """A row gives the second at which its window ends, and its birds with spaces between them."""
    table = file.table_as_written
    audio, site, end, birds = (named_column(table.header, name) for name in _BY_END)
    roles = {"path": audio, "site": site, "end": end, "label": birds}
    found = FileLabels([], columns=table.names(roles), companions=[file.path.with_name("test.csv")])
    found.unused_columns = [n for n in table.header.cells if n and n not in found.columns.values()]
    metadata = {"split": split_in_name(file.path.stem)}
    for row in (row for row in table.body if row[audio] and row[site]):
        # The id alone may also be the number of a clip from xeno-canto.
        name = f"{row[audio]}_{row[site]}"
        fits = file.locator.containing(name) if file.locator else []
        end_s, labels = read_times(row, end, end)[1], tuple(row[birds].split()) or (NO_CLASS,)
        times = max(end_s - _WINDOW_S, 0), end_s
        found.entries.append(
            Entry(
                fits[0].name if len(fits) == 1 else name, labels, times, metadata=metadata, row=row
            )
        )
    return found
