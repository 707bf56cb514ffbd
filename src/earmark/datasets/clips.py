"""Clips, the data set that lists them, and their training targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Split = Literal["train", "validation", "test"]
Indices = NDArray[np.intp]
Targets = NDArray[np.int8]
"""`(clips, classes)` of PRESENT, ABSENT or MASKED."""
PRESENT, ABSENT, MASKED = 1, 0, -1


@dataclass(frozen=True, slots=True)
class Clip:
    """A whole audio file or a stretch of one, with its labels and what is known of its source."""

    path: Path
    labels: tuple[str, ...]
    negatives: tuple[str, ...] | None = None
    """The classes known to be absent. `None` means all that are not among `labels`."""
    start_s: float = 0.0
    """In real seconds from the start of the file, as is `end_s`."""
    end_s: float | None = None
    """`None` is the end of the file."""
    channel: int | None = None
    """Counted from 1. `None` is all channels."""
    group: str | None = None
    """The source that the user gave. Clips of one group stay on one side of every split."""
    fold: str | None = None
    """Empty where its table has folds, but none for this clip."""
    split: Split | None = None
    """The part that the data itself puts the clip in, if any."""
    sources: tuple[tuple[str, str], ...] = ()
    """The name and the value of each column, such as `site`, that says where it comes from."""
    device: str | None = None
    """The recorder or site, which only the report uses."""
    boxes_s: tuple[tuple[float, float], ...] = ()
    """The start and end of each annotated event, in seconds from the start of the clip."""
    is_assumed: bool = False
    """Nobody labelled it; a model found nothing there. It is learned from, and never scored."""
    band_hz: tuple[float, float] | None = None
    """The lowest and highest real frequency of an annotated box, if its file gives them."""

    @property
    def is_whole_file(self) -> bool:
        """Whether the clip runs from the start of its file to the end."""
        return self.start_s == 0 and self.end_s is None

    def __str__(self) -> str:
        return str(self.path) if self.is_whole_file else f"{self.path} at {self.start_s:g} s"


@dataclass(frozen=True)
class Dataset:
    """The clips of a data set, whatever layout they were read from."""

    clips: tuple[Clip, ...]
    labels: tuple[str, ...]
    """The classes, in the order of a model's outputs."""
    window_s: float | None = None
    band_hz: tuple[float, float] | None = None
    """The window and the band are set where annotation boxes or the user give them."""
    annotated: Mapping[Path, Sequence[Clip]] = field(default_factory=dict)
    """The boxes of each recording in which every event has one, with their times and bands.

    A box without `labels` is another sound or, if its `negatives` are empty, an unsure one.
    """
    tables: tuple[Path, ...] = ()
    """The files that the labels were read from."""

    @property
    def multi_label(self) -> bool:
        """Whether classes are separate yes-or-no questions, and not one choice among them."""
        is_choice = (len(clip.labels) == 1 and clip.negatives is None for clip in self.clips)
        return bool(self.annotated) or not all(is_choice)


def targets_of(clips: Sequence[Clip], labels: Sequence[str]) -> Targets:
    """Encode the labels of clips as a matrix.

    Args:
        clips: One for each row.
        labels: The classes, one for each column. Other labels are ignored.

    Returns:
        `(clips, classes)` of PRESENT, ABSENT, or MASKED where it is not known.
    """
    column = {label: index for index, label in enumerate(labels)}
    targets = np.full((len(clips), len(labels)), ABSENT, np.int8)
    for row, clip in zip(targets, clips, strict=True):
        if clip.negatives is not None:
            row[:] = MASKED
            row[[column[label] for label in clip.negatives if label in column]] = ABSENT
        row[[column[label] for label in clip.labels if label in column]] = PRESENT
    return targets


def strata_of(targets: Targets) -> Indices:
    """Choose one class for each clip, for stratified sampling.

    Args:
        targets: `(clips, classes)`.

    Returns:
        `(clips,)`: the index of each clip's rarest label, or `classes` if it has none.
    """
    present = targets == PRESENT
    if not present.size:
        return np.zeros(len(targets), np.intp)
    by_rarity = np.argsort(present.sum(0), kind="stable")
    rarest = by_rarity[present[:, by_rarity].argmax(1)]
    return np.where(present.any(1), rarest, targets.shape[1])
