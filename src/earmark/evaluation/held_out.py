"""A model's outputs for the clips and recordings that it was not fitted on."""

from dataclasses import dataclass, fields

import numpy as np

from earmark.datasets.clips import Indices
from earmark.datasets.corpus import Corpus
from earmark.datasets.splits import Partition
from earmark.evaluation.clip_scoring import ClipLogits, logits_of_clips
from earmark.evaluation.threshold_sweep import ThresholdSweep, annotated_files, sweep_thresholds
from earmark.inference.runner import Runner

_ROLES = ("calibration", "test")


@dataclass(frozen=True)
class SubsetScores:
    """The logits of some `clips`, and the event counts of their annotated recordings."""

    clips: Indices
    answers: ClipLogits
    events: ThresholdSweep


def score_subset(runner: Runner, corpus: Corpus, clips: Indices, fit: Indices) -> SubsetScores:
    """Run a model on `clips`, and on their recordings unless a clip of `fit` is from them too."""
    answers = logits_of_clips(runner.session, [corpus.clips[index] for index in clips])
    seen = set(annotated_files(corpus.dataset, fit))
    files = [path for path in annotated_files(corpus.dataset, clips) if path not in seen]
    return SubsetScores(clips, answers, sweep_thresholds(runner, corpus.dataset, files))


@dataclass(frozen=True)
class HeldOutScores:
    """The outcome of one partition: held-out scores, and each epoch's training loss."""

    partition: Partition
    calibration: SubsetScores
    test: SubsetScores
    losses: list[float]
    curve: list[float]
    """Test accuracy after each epoch, where a study asks for it. Nothing is ever chosen by it."""

    def as_arrays(self) -> dict[str, np.ndarray]:
        """Return named arrays, from which an interrupted run can resume."""
        arrays = {"losses": self.losses, "curve": self.curve}
        for role, part in zip(_ROLES, (self.calibration, self.test), strict=True):
            named = vars(part.answers) | vars(part.events)
            arrays |= {f"{role}/{name}": values for name, values in named.items()}
        return {name: np.array(values) for name, values in arrays.items()}

    @classmethod
    def from_arrays(cls, partition: Partition, stored: dict[str, np.ndarray]) -> HeldOutScores:
        """Undo `as_arrays`."""

        def part(role: str) -> SubsetScores:
            answers, events = (
                [stored[f"{role}/{entry.name}"] for entry in fields(kind)]
                for kind in (ClipLogits, ThresholdSweep)
            )
            clips = getattr(partition, role)
            return SubsetScores(clips, ClipLogits(*answers), ThresholdSweep(*events))

        calibration, test = map(part, _ROLES)
        return cls(
            partition, calibration, test, stored["losses"].tolist(), stored["curve"].tolist()
        )
