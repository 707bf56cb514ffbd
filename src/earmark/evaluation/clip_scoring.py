"""Logits for labelled clips, from the same code that `predict` uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earmark.audio.decode import Recording, Samples
from earmark.datasets.clips import Clip
from earmark.datasets.reading import visit_readable_clips
from earmark.evaluation.clip_metrics import ClipPredictions
from earmark.inference.chunks import Chunk, resampled_chunks
from earmark.inference.model_info import UNKNOWN, Calibration, Floats
from earmark.inference.pooling import clip_logits
from earmark.inference.readouts import ChunkScores, ScoreReadout, read_chunks
from earmark.inference.score_track import ScoreTrack
from earmark.inference.session import ModelSession

PREDICTION_COLUMNS = ("path", "label", "prediction", "fold", "confidence")


@dataclass(frozen=True)
class ClipLogits:
    """A model's outputs for labelled clips, before calibration.

    Attributes:
        logits: `(clips, classes)`, pooled as `predict` pools them.
        audible: Whether each clip holds more than silence.
        peaks: `(clips, classes)`: the highest score along each clip, as the detector sees it.
    """

    logits: Floats
    audible: NDArray[np.bool_]
    peaks: Floats

    def decided(
        self, calibration: Calibration, multi_label: bool
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Return the probabilities and the predicted classes, both `(clips, classes)`."""
        scores = calibration.probabilities(self.logits, multi_label)
        if multi_label:
            return scores, calibration.passes(scores, multi_label) & self.audible[:, None]
        return scores, scores.argmax(1)[:, None] == np.arange(scores.shape[1])


def logits_of_clips(session: ModelSession, clips: Sequence[Clip]) -> ClipLogits:
    """Run a model on clips, on all cores. One that cannot be read raises `EarmarkError`."""
    info = session.info

    def score_clip(
        _: int, recording: Recording, blocks: Iterator[Samples]
    ) -> tuple[Floats, bool, Floats]:
        chunks = resampled_chunks(
            blocks, recording.sample_rate, info.sample_rate, session.window_spec
        )
        track, peaks = ScoreTrack(session), np.zeros(len(info.labels))

        def scored(chunk: Chunk) -> ChunkScores:
            (part,) = read_chunks(session, ScoreReadout(with_steps=True), [chunk])
            np.maximum(peaks, track.push(part).scores.max(0), out=peaks)
            return part

        return *clip_logits(info, map(scored, chunks)), peaks

    found = visit_readable_clips(clips, score_clip, "Scoring")
    logits, peaks = (np.reshape([one[n] for one in found], (-1, len(info.labels))) for n in (0, 2))
    return ClipLogits(logits, np.array([audible for _, audible, _ in found], bool), peaks)


def prediction_rows(
    clips: Sequence[Clip], folds: Sequence[str], outcomes: ClipPredictions, labels: Sequence[str]
) -> list[dict[str, object]]:
    """Return the rows of `predictions.csv`, one for each clip."""
    timed = not all(clip.is_whole_file for clip in clips)
    return [
        {
            "path": str(clip.path),
            "label": ";".join(clip.labels),
            "prediction": labels[best] if best >= 0 else UNKNOWN,
            "fold": fold,
            "confidence": round(float(scores[best] if best >= 0 else scores.max()), 4),
            **({"start": clip.start_s, "end": clip.end_s} if timed else {}),
        }
        for clip, fold, best, scores in zip(
            clips, folds, outcomes.best, outcomes.scores, strict=True
        )
    ]
