"""What a layout yields, before labels are interpreted and windows are cut."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from earmark.datasets.clips import Clip, Split
from earmark.tables.read import parse_number

_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluate", "evaluation"), "test"),
}


@dataclass
class RawLabels:
    clips: list[Clip] = field(default_factory=list)
    """Whole files, with their labels as the user wrote them."""
    boxes: list[Clip] = field(default_factory=list)
    """Stretches of longer recordings."""
    complete: list[Clip] = field(default_factory=list)
    """Recordings in which every event is boxed, so that the rest is background."""
    surroundings: list[Clip] = field(default_factory=list)
    """Stretches around reviewed detections, in which the model found nothing else."""
    bands_hz: list[tuple[str, float, float]] = field(default_factory=list)
    """The label and the band of each box that has one."""
    failures: list[str] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)

    def extend(self, other: "RawLabels") -> None:
        self.clips += other.clips
        self.boxes += other.boxes
        self.complete += other.complete
        self.surroundings += other.surroundings
        self.bands_hz += other.bands_hz
        self.failures += other.failures
        self.tables += other.tables


def is_spreadsheet_error(cell: str) -> bool:
    """Return whether a cell holds what a failed formula shows, such as `#N/A` or `#REF!`."""
    return re.fullmatch(r"(?i)#(N/?[AVD]|[A-Z/0]+[!?])|Err:\d+", cell) is not None


def is_missing(cell: str) -> bool:
    """Return whether a cell is blank, or says that its value is missing."""
    return cell.casefold() in _BLANKS or is_spreadsheet_error(cell)


def split_named(name: str) -> Split | None:
    return _SPLITS.get(name.casefold())


def fold_named(name: str) -> str | None:
    """`Fold 1`, `fold01`, `1.0` and `1` are one fold."""
    number = parse_number(re.sub(r"(?i)^fold[\s_-]*", "", name))
    if number is not None and number.is_integer():
        return str(int(number))
    return None if name.casefold() in _BLANKS else name.casefold()
