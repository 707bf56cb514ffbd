"""One set of logits for a clip of any length."""

from collections.abc import Iterable

import numpy as np

from earmark.inference.model_info import Calibration, Floats, ModelInfo
from earmark.inference.readouts import ABSENT_LOGIT, ChunkScores

# A window's weight is its confidence over chance, plus a little, to this power.
CONFIDENCE_POWER, MIN_WEIGHT_ROOT = 4, 1e-3


def clip_logits(info: ModelInfo, parts: Iterable[ChunkScores]) -> tuple[Floats, bool]:
    """Return the pooled logits `(classes,)` of all windows, and whether any was audible.

    A multi-label model takes each class's maximum. A single-label model takes a mean weighted by
    confidence, so that the quiet around a sound does not outvote it.
    """
    pooled = np.full(len(info.labels), ABSENT_LOGIT if info.multi_label else 0.0)
    weight = 0.0
    for part in parts:
        logits = part.logits[part.audible]
        if info.multi_label:
            pooled = np.maximum(pooled, logits.max(0, initial=ABSENT_LOGIT))
            weight = max(weight, float(part.audible.any()))
        else:
            best = Calibration().probabilities(logits, multi_label=False).max(1)
            # Measured from chance, or an hour of nothing would still outweigh one call.
            weights = (best - 1 / logits.shape[1] + MIN_WEIGHT_ROOT) ** CONFIDENCE_POWER
            pooled += (weights[:, None] * logits).sum(0)
            weight += float(weights.sum())
    return pooled / (weight or 1.0), weight > 0
