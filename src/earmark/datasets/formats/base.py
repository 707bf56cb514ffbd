"""The interface of a format: it takes a `LabelFile`, and gives `FileLabels`."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from earmark.datasets.locate import AudioLocator
from earmark.datasets.options import EACH_FILE, DataOptions, TimeUnit
from earmark.datasets.partial_ids import with_whole_names
from earmark.datasets.path_fields import is_path_field
from earmark.errors import EarmarkError
from earmark.tables.columns import USUAL_NAMES, Table, detect_header
from earmark.tables.read import Row, header_key, read_json, read_sheets, read_text

Band = tuple[float | None, float | None]


class FaultyLabelFile(EarmarkError):
    """A file that is in a known format, and cannot be read as it is."""


@dataclass(slots=True)
class Entry:
    """One statement of a label file, as it is written there.

    With times it is an event, and without them it is about the whole recording. With neither
    times nor labels, it says that the recording was annotated, whether or not it has events.
    """

    file: str | None
    """The recording, or `None` for the one that the label file is named after."""
    labels: tuple[str, ...] = ()
    times: tuple[float, float] | None = None
    """The start and the end, in the `time_unit` of its file."""
    band_hz: Band = (None, None)
    """The lower and the upper edge. `None` leaves an edge open."""
    channel: int | None = None
    """As it is written, which may count from 0."""
    end_file: str | None = None
    """The next recording, if the event ends in it. The end still counts from `file`."""
    confidence: float | None = None
    """A model's score for the event."""
    rater: str | None = None
    """Who gave the labels, where several people may have labelled the same audio."""
    is_assumed: bool = False
    """A stretch in which a detector found nothing; see `Clip.is_assumed`."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Values for the `group`, `sources`, `device`, `fold` and `split` of its clips."""
    row: Row | None = None
    """Where it stands in a table, for messages."""


@dataclass
class FileLabels:
    """All that one label file says."""

    entries: list[Entry]
    format: str = ""
    """The `NAME` of its format, which `read_label_file` fills in."""
    columns: dict[str, str] = field(default_factory=dict)
    """The name of each column, tier or field that was read, by its role."""
    unused_columns: list[str] = field(default_factory=list)
    """The columns, tiers or fields that hold something and were not read."""
    time_unit: TimeUnit = "s"
    in_editor_time: bool = False
    """Whether times and bands are those that an audio editor shows; see `EditorTime`."""
    is_model_output: bool = False
    """Whether a model wrote it, so that it counts as labels only once it is reviewed."""
    is_foreign_output: bool = False
    """Whether that model was not earmark's, as far as the content shows."""
    is_partial: bool = False
    """Whether events may be missing, so that the audio between them is not background."""
    has_exact_labels: bool = False
    """Whether each label is one name, even if it holds a comma."""
    lacks: dict[str, EarmarkError] = field(default_factory=dict)
    """For `label`, `group` or `fold`: the error to raise unless another file supplies it."""
    may_hold_labels: bool = False
    """Whether it lacks labels only because it is unclear which of its columns has them."""
    companions: list[Path] = field(default_factory=list)
    """Other files and folders of the same data set, which this format accounts for."""
    notes: list[str] = field(default_factory=list)
    """What was left out on purpose."""
    failures: list[str] = field(default_factory=list)
    """What could not be used, though the rest of the data can."""


class LabelFile:
    """A file that may hold labels. Each view of its content is parsed once, on first use.

    Args:
        path: The file.
        options: The user's choice of columns and encoding.
        locator: The recordings that it may name, or `None` if it is read without them.
        sheet: The rows of one sheet, for a workbook.
    """

    def __init__(
        self,
        path: Path,
        options: DataOptions,
        locator: AudioLocator | None = None,
        sheet: list[Row] | None = None,
    ) -> None:
        self.path, self.options, self.locator, self._sheet = path, options, locator, sheet
        self.suffix = path.suffix.lower()

    @functools.cached_property
    def text(self) -> str:
        """The decoded file, or nothing for a workbook or Parquet."""
        is_binary = self._sheet is not None or self.suffix == ".parquet"
        return "" if is_binary else read_text(self.path, self.options.encoding)

    @functools.cached_property
    def json(self) -> Any:
        """The parsed document, or `None` if this is no JSON file."""
        return read_json(self.path, self.options.encoding) if self.suffix == ".json" else None

    @property
    def records(self) -> list[Any]:
        """The items of a JSON array, or else the one document."""
        return self.json if isinstance(self.json, list) else [self.json]

    @functools.cached_property
    def rows(self) -> list[Row]:
        """The rows that hold anything."""
        return self._sheet or next(iter(read_sheets(self.path, self.options.encoding)), [])

    @functools.cached_property
    def is_sidecar(self) -> bool:
        """Whether it is named after a recording. Without a locator, it may be."""
        return self.locator is None or self.locator.named_after(self.path) is not None

    @functools.cached_property
    def chosen_columns(self) -> dict[str, str]:
        """The column names that the options give, by role."""
        options = self.options
        named = {
            "path": options.path_column,
            "label": options.label_column,
            "fold": options.fold_column,
            "start": options.start_column,
            "end": options.end_column,
            "group": None if options.group_by == EACH_FILE else options.group_by,
        }
        return {role: name for role, name in named.items() if name and not is_path_field(name)}

    @functools.cached_property
    def table_as_written(self) -> Table:
        """The rows as a table, without a look at the recordings."""
        if not self.rows:
            return Table(Row(self.path, 0, []), [], {})
        return detect_header(self.rows, self.chosen_columns, None, self.options.ignore_columns)

    @functools.cached_property
    def table(self) -> Table:
        """The rows as a table, whose audio column is the one that names the recordings."""
        columns = self.table_as_written.columns
        # The events of one recording need no audio column, so none is looked for among their ids.
        is_of_one = "path" not in columns and "start" in columns and self.is_sidecar
        if is_of_one or not self.rows or not self.locator:
            return self.table_as_written
        table = detect_header(
            self.rows, self.chosen_columns, self.locator, self.options.ignore_columns
        )
        return with_whole_names(table, self.locator)

    def choose_label_fields(
        self, names: Iterable[str], kind: str, preferred: Sequence[str] = USUAL_NAMES["label"]
    ) -> list[str]:
        """Choose which of a format's tiers, tags or controls hold the labels.

        Args:
            names: Those that the file has.
            kind: What the format calls them, for messages.
            preferred: Names that settle the choice, if exactly one of them is there.

        Returns:
            Those of `--label-column`, or else the only one or the only preferred one.

        Raises:
            EarmarkError: The choice is ambiguous, or names none of them.
        """
        ignored = set(map(header_key, self.options.ignore_columns))
        present = [name for name in dict.fromkeys(names) if header_key(name) not in ignored]
        given = self.chosen_columns.get("label")
        wanted = set(map(header_key, [given, *given.split("+")] if given else preferred))
        found = [name for name in present if header_key(name) in wanted]
        if not present or (found if given else len(found) == 1):
            return found
        if len(present) == 1 and not given:
            return present
        raise EarmarkError(
            f"{self.path}: which {kind} holds the labels: {', '.join(present)}? "
            "Name it with --label-column, or several as a+b."
        )


class Format(Protocol):
    """What each module in `FORMATS` provides.

    Attributes:
        NAME: What `check` and error messages call a file in this format.
    """

    NAME: str

    def matches(self, file: LabelFile) -> bool:
        """Return whether `file` is in this format. Raise `EarmarkError` if it cannot be decoded."""

    def read(self, file: LabelFile) -> FileLabels:
        """Read what a file says, without opening any audio.

        Args:
            file: One that `matches` accepted.

        Returns:
            Its entries, with the columns that were used and those that were not.

        Raises:
            EarmarkError: The file is faulty or ambiguous. A `LookupError`, `TypeError` or
                `ValueError` from a nested document is reported as such a fault too.
        """
