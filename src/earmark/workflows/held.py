"""A round's answers for the clips and recordings that its model was not fitted on."""

from dataclasses import dataclass

import numpy as np

from earmark.data.clips import Indices
from earmark.data.corpus import Corpus
from earmark.data.splits import Round
from earmark.inference.classifier import Classifier
from earmark.workflows.scoring import Answers, answer_clips
from earmark.workflows.sweep import Sweep, annotated_files, sweep

_ROLES = ("calibration", "test")


@dataclass(frozen=True)
class Part:
    clips: Indices
    answers: Answers
    events: Sweep

    @classmethod
    def scored(cls, classifier: Classifier, corpus: Corpus, clips: Indices, fit: Indices) -> "Part":
        answers = answer_clips(classifier.engine, [corpus.clips[index] for index in clips])
        seen = set(annotated_files(corpus.dataset, fit))
        files = [path for path in annotated_files(corpus.dataset, clips) if path not in seen]
        return cls(clips, answers, sweep(classifier, corpus.dataset, files))


@dataclass(frozen=True)
class Held:
    round: Round
    calibration: Part
    test: Part
    losses: list[float]
    curve: list[float]
    """Test accuracy after each epoch, where a study asks for it. Nothing is ever chosen by it."""

    def as_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"losses": self.losses, "curve": self.curve}
        for role, part in zip(_ROLES, (self.calibration, self.test), strict=True):
            fields = vars(part.answers) | vars(part.events)
            arrays |= {f"{role}/{name}": values for name, values in fields.items()}
        return {name: np.array(values) for name, values in arrays.items()}

    @classmethod
    def from_arrays(cls, round_: Round, stored: dict[str, np.ndarray]) -> "Held":
        def part(role: str) -> Part:
            logits, audible, peaks, counts, hours = (
                stored[f"{role}/{name}"]
                for name in ("logits", "audible", "peaks", "counts", "hours")
            )
            answers = Answers(logits, audible, peaks)
            return Part(getattr(round_, role), answers, Sweep(counts, hours.item()))

        calibration, test = map(part, _ROLES)
        return cls(round_, calibration, test, stored["losses"].tolist(), stored["curve"].tolist())
