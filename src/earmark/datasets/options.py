"""How to read labelled data, where the layout alone does not tell."""

from collections.abc import Sequence
from dataclasses import dataclass

from earmark.errors import UsageError

MAX_WINDOW_S = 60.0
MIN_WINDOW_S = 0.1
EACH_FILE = "file"


@dataclass(frozen=True)
class DataOptions:
    path_column: str | None = None
    label_column: str | None = None
    """A column, or a folder level: `folder1` is the outermost."""
    fold_column: str | None = None
    start_column: str | None = None
    end_column: str | None = None
    group_by: str | None = None
    """A column, a folder level, or `file` when file names say nothing about their sources."""
    classes: Sequence[str] = ()
    """Labels to keep. `bird=robin+wren` merges labels under a new name."""
    partial: bool = False
    """Not every event is annotated, so the audio between boxes is not background."""
    window_s: float | None = None
    band_hz: tuple[float, float] | None = None
    channel: int | None = None
    encoding: str | None = None
    reviewed: bool = False
    """Someone has checked the tables and clips that a model wrote, so they count as labels."""

    def __post_init__(self) -> None:
        if isinstance(self.classes, str):
            raise UsageError("classes takes a list of labels, such as ['dog', 'rain'].")
        if self.window_s is not None and not MIN_WINDOW_S <= self.window_s <= MAX_WINDOW_S:
            raise UsageError(f"The window must last {MIN_WINDOW_S:g} to {MAX_WINDOW_S:g} seconds.")
        if self.band_hz is not None and not 0 <= self.band_hz[0] <= self.band_hz[1] - 10 < 1e6:
            raise UsageError("The band is LOW-HIGH in hertz and at least 10 wide, such as 20-500.")
