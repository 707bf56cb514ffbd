"""BirdCLEF's labelled soundscapes, in windows of 5 s. A window without a row is unlabelled."""

from earmark.datasets.formats.base import Entry, FileLabels, LabelFile
from earmark.datasets.formats.common.event_cells import read_times
from earmark.datasets.formats.table import read_table
from earmark.datasets.labels import NO_CLASS
from earmark.datasets.split_names import split_in_name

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
    audio, site, end, birds = used = [*map(table.column, _BY_END)]
    roles = dict(zip(("path", "site", "end", "label"), _BY_END, strict=True))
    found = FileLabels([], columns=roles, companions=[file.path.with_name("test.csv")])
    found.unused_columns = [n for c, n in enumerate(table.header.cells) if n and c not in used]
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
