"""What one model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

from earmark.datasets.clips import Indices, Targets
from earmark.training.activity import Stretches
from earmark.training.features import Features


@dataclass(frozen=True)
class TrainingSet:
    features: Features
    fit: Indices
    targets: Targets
    """Of the clips in `fit`."""
    multi_label: bool
    seed: int
    boxes_s: Sequence[Stretches] = ()
    """For each clip in `fit`, where an annotation puts its sound, from the clip's start."""
