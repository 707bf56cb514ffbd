"""How to read labelled data, where the layout alone does not tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from earmark.errors import UsageError

MAX_WINDOW_S = 60.0
MIN_WINDOW_S = 0.1
EACH_FILE = "file"
TimeUnit = Literal["s", "ms", "min", "samples"]
UNITS_PER_SECOND = {"s": 1.0, "ms": 1000.0, "min": 1 / 60}


@dataclass(frozen=True)
class DataOptions:
    """The options of every command that reads labelled data. A faulty value is a `UsageError`."""

    path_column: str | None = None
    """The column that names the recordings."""
    label_column: str | None = None
    """A column, several as `a+b`, a folder level or a part of the file name.

    `folder1` is the outermost level, `namepart1` the first part, and `nameprefix` the letters
    before a number, as in `sa03.wav`.
    """
    fold_column: str | None = None
    """The column, folder level or name part of the folds."""
    start_column: str | None = None
    """The column of the events' start times."""
    end_column: str | None = None
    """The column of their end times. For points in time, it is the same column."""
    group_by: str | None = None
    """A column, a folder level, a name part, or `file` if names say nothing about sources."""
    classes: Sequence[str] = ()
    """Labels to keep. `bird=robin+wren` merges labels under a new name."""
    partial: bool = False
    """Not every event is annotated, so the audio between boxes is not background."""
    window_s: float | None = None
    """How much audio the model hears at once, in seconds."""
    band_hz: tuple[float, float] | None = None
    """The lowest and the highest frequency that the model hears."""
    channel: int | None = None
    """The one channel to use, counted from 1."""
    encoding: str | None = None
    """The code page of text files that are not Unicode, such as `cp1252`."""
    reviewed: bool = False
    """Someone has checked the tables and clips that a model wrote, so they count as labels."""
    time_unit: TimeUnit | None = None
    """The unit of annotated times. By default it is what the header says, or else seconds."""
    ignore_files: Sequence[str] = ()
    """Names or patterns, such as `*.xml`, of files in the data's folders that hold no labels."""
    ignore_columns: Sequence[str] = ()
    """Columns that are not to be read."""

    def __post_init__(self) -> None:
        for name in ("classes", "ignore_files", "ignore_columns"):
            if isinstance(value := getattr(self, name), str):
                raise UsageError(f"{name} takes a list, such as [{value!r}].")
        if self.time_unit not in (None, *get_args(TimeUnit)):
            raise UsageError(f"The time unit is one of {', '.join(get_args(TimeUnit))}.")
        if self.window_s is not None and not MIN_WINDOW_S <= self.window_s <= MAX_WINDOW_S:
            raise UsageError(f"The window must last {MIN_WINDOW_S:g} to {MAX_WINDOW_S:g} seconds.")
        if self.band_hz is not None and not 0 <= self.band_hz[0] <= self.band_hz[1] - 10 < 1e6:
            raise UsageError("The band is LOW-HIGH in hertz and at least 10 wide, such as 20-500.")
