"""Answers for labelled clips, from the same engine that `predict` uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earmark.audio.convert import convert
from earmark.audio.decode import Recording, Samples
from earmark.datasets.clips import Clip
from earmark.datasets.reading import visit_readable_clips
from earmark.evaluation.clip_metrics import ClipPredictions
from earmark.inference.chunk_scores import ChunkScores, score_chunk
from earmark.inference.chunks import Chunk, chunks_of
from earmark.inference.model_info import UNKNOWN, Calibration, Floats
from earmark.inference.pooling import clip_logits
from earmark.inference.score_track import ScoreTrack
from earmark.inference.session import ModelSession

PREDICTION_COLUMNS = ("path", "label", "prediction", "fold", "confidence")


@dataclass(frozen=True)
class ClipLogits:
    logits: Floats
    audible: NDArray[np.bool_]
    peaks: Floats
    """The highest score of each class along the clip, as the detector sees it."""

    def decided(
        self, calibration: Calibration, multi_label: bool
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Scores, and the classes answered. With one label, that is always the best class."""
        scores = calibration.probabilities(self.logits, multi_label)
        if multi_label:
            return scores, calibration.passes(scores, multi_label) & self.audible[:, None]
        return scores, scores.argmax(1)[:, None] == np.arange(scores.shape[1])


def logits_of_clips(session: ModelSession, clips: Sequence[Clip]) -> ClipLogits:
    info = session.info

    def answer(
        _: int, recording: Recording, blocks: Iterator[Samples]
    ) -> tuple[Floats, bool, Floats]:
        audio = convert(blocks, recording.sample_rate, info.sample_rate, info.channels)
        track, peaks = ScoreTrack(session), np.zeros(len(info.labels))

        def scored(chunk: Chunk) -> ChunkScores:
            windows = score_chunk(session, chunk, with_steps=True)
            np.maximum(peaks, track.push(windows).scores.max(0), out=peaks)
            return windows

        return *clip_logits(info, map(scored, chunks_of(audio, session.window_spec))), peaks

    found = visit_readable_clips(clips, answer, "Scoring")
    logits, peaks = (np.reshape([one[n] for one in found], (-1, len(info.labels))) for n in (0, 2))
    return ClipLogits(logits, np.array([audible for _, audible, _ in found], bool), peaks)


def prediction_rows(
    clips: Sequence[Clip], folds: Sequence[str], outcomes: ClipPredictions, labels: Sequence[str]
) -> list[dict[str, object]]:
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
