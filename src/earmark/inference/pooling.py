"""One set of logits for a clip of any length."""

from collections.abc import Iterable

import numpy as np

from earmark.audio.convert import convert
from earmark.audio.decode import Samples
from earmark.inference.contract import Calibration, Floats
from earmark.inference.engine import Engine
from earmark.inference.windows import scan

_ABSENT_LOGIT = -20.0


def clip_logits(engine: Engine, blocks: Iterable[Samples], sample_rate: int) -> tuple[Floats, bool]:
    """The pooled logits, and whether anything was audible. Every window counts.

    With several labels, a class is as present as in its best window. With one, windows are
    averaged, the sure ones above all, so that the quiet around a sound does not outvote it.
    """
    info = engine.info
    pooled = np.full(len(info.labels), _ABSENT_LOGIT if info.multi_label else 0.0)
    weight = 0.0
    for windows in scan(engine, convert(blocks, sample_rate, info.sample_rate, info.channels)):
        logits = windows.logits[windows.audible]
        if info.multi_label:
            pooled = np.maximum(pooled, logits.max(0, initial=_ABSENT_LOGIT))
            weight = max(weight, float(windows.audible.any()))
        else:
            sureness = Calibration().probabilities(logits, multi_label=False).max(1) ** 4
            pooled += (sureness[:, None] * logits).sum(0)
            weight += float(sureness.sum())
    return pooled / (weight or 1.0), weight > 0
