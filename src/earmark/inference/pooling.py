"""One set of logits for a clip of any length."""

from collections.abc import Iterable

import numpy as np

from earmark.inference.chunk_scores import ABSENT_LOGIT, ChunkScores
from earmark.inference.model_info import Calibration, Floats, ModelInfo


def clip_logits(info: ModelInfo, parts: Iterable[ChunkScores]) -> tuple[Floats, bool]:
    """The pooled logits, and whether anything was audible. Every window counts.

    With several labels, a class is as present as in its best window. With one, windows are
    averaged, the sure ones above all, so that the quiet around a sound does not outvote it.
    """
    pooled = np.full(len(info.labels), ABSENT_LOGIT if info.multi_label else 0.0)
    weight = 0.0
    for windows in parts:
        logits = windows.logits[windows.audible]
        if info.multi_label:
            pooled = np.maximum(pooled, logits.max(0, initial=ABSENT_LOGIT))
            weight = max(weight, float(windows.audible.any()))
        else:
            best = Calibration().probabilities(logits, multi_label=False).max(1)
            # Measured from chance, or an hour of nothing would still outweigh one call.
            sureness = (best - 1 / logits.shape[1] + 1e-3) ** 4
            pooled += (sureness[:, None] * logits).sum(0)
            weight += float(sureness.sum())
    return pooled / (weight or 1.0), weight > 0
