"""What one model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

from earmark.datasets.clips import Indices, Targets
from earmark.training.activity import Stretches
from earmark.training.features import Features


@dataclass(frozen=True)
class TrainingSet:
    """The clips that one model is fitted on, and the seed of its random draws."""

    features: Features
    fit: Indices
    """The indices of those clips in `features`."""
    targets: Targets
    """Their labels, `(len(fit), classes)`: PRESENT, ABSENT or MASKED."""
    multi_label: bool
    seed: int
    boxes_s: Sequence[Stretches] = ()
    """For each clip in `fit`, where an annotation puts its sound, from the clip's start."""
