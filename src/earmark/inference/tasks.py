"""The tasks that give one prediction, or the embeddings, of a recording."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from earmark.audio.decode import Recording, Samples
from earmark.inference.model_info import UNKNOWN, Floats
from earmark.inference.pooling import clip_logits
from earmark.inference.readouts import ChunkScores, EmbeddingReadout, ScoreReadout
from earmark.inference.session import ModelSession


@dataclass(frozen=True)
class Prediction:
    """A model's answer for a whole file or array.

    Attributes:
        path: The file, or `None` for an array.
        label: The best class, or `unknown` if none reaches its threshold.
        confidence: The calibrated probability of that class, or of the best one if it is `unknown`.
        duration: The audio's length in seconds.
        scores: The calibrated probability of every class.
        labels: Every class that reaches its threshold, best first. Only a multi-label model gives
            more than one.
    """

    path: str | None
    label: str
    confidence: float
    duration: float
    scores: dict[str, float]
    labels: tuple[str, ...]

    @property
    def best_class(self) -> str:
        """The class with the highest score, even where `label` is `unknown`."""
        return max(self.scores, key=self.scores.__getitem__)


@dataclass(frozen=True)
class Embeddings:
    """The embeddings of consecutive windows. Only the last window may overlap the one before.

    Attributes:
        vectors: `(windows, features)`, in float32.
        starts: Each window's start in seconds.
        ends: Each window's end in seconds.
    """

    vectors: Samples
    starts: Floats
    ends: Floats


@dataclass(frozen=True)
class PredictionTask:
    """Pools the windows of a recording's `channel` into one `Prediction`."""

    channel: int | None
    readout = ScoreReadout()

    def __call__(
        self, session: ModelSession, recording: Recording, parts: Iterator[ChunkScores]
    ) -> Prediction:
        """Return the prediction."""
        info = session.info
        logits, audible = clip_logits(info, parts)
        scores = info.calibration.probabilities(logits, info.multi_label)
        accepted = info.calibration.passes(scores, info.multi_label) & audible
        ranked = np.argsort(-scores, kind="stable")[: None if info.multi_label else 1]
        answers = ranked[accepted[ranked]]
        return Prediction(
            recording.name,
            label=info.labels[answers[0]] if len(answers) else UNKNOWN,
            confidence=float(scores[answers[0] if len(answers) else ranked[0]]),
            duration=recording.duration_s,
            scores=dict(zip(info.labels, scores.tolist(), strict=True)),
            labels=tuple(info.labels[index] for index in answers),
        )


@dataclass(frozen=True)
class EmbeddingTask:
    """Gathers the embeddings of a recording's `channel`, or with `averaged` their mean."""

    channel: int | None
    averaged: bool = False
    readout = EmbeddingReadout()

    def __call__(
        self, session: ModelSession, recording: Recording, parts: Iterator[tuple[Samples, Floats]]
    ) -> Embeddings:
        """Return the embeddings."""
        info = session.info
        vectors, starts = map(np.concatenate, zip(*parts, strict=True))
        ends = np.minimum(starts + info.window / info.sample_rate, recording.duration_s)
        if self.averaged:
            return Embeddings(vectors.mean(0)[None], starts[:1], ends[-1:])
        return Embeddings(vectors, starts, ends)
