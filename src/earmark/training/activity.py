"""When, within each clip, its sound is there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earmark.audio.decode import Samples
from earmark.datasets.clips import ABSENT, MASKED, PRESENT

Stretches = Sequence[tuple[float, float]]

_SOUNDING_DB, _QUIET_DB, _SALIENT_DB = 30, 40, 15
_SAMPLED_FRAMES, _BLOCK_FRAMES, _EDGE_FRAMES = 64, 1 << 15, 3


@dataclass(frozen=True)
class Activity:
    peak: float
    crest_db: float
    """From the clip's median level to its peak."""
    weights: Samples
    """How much each frame attracts a crop."""
    sounding: NDArray[np.int8]
    """PRESENT, ABSENT or MASKED for each frame."""


def activity_of(frames: Samples, nats_per_db: float, boxes: Stretches) -> Activity:
    """`frames` is `(frames, channels, bands)`. `boxes`, in frames, say where the sound is."""
    levels = frames.max(axis=(1, 2))
    under_db = (levels.max() - levels) / nats_per_db
    weights = 10 ** (-under_db / 40) * (under_db < _QUIET_DB)
    crest_db = float(np.median(under_db))
    sounding = np.full(len(frames), ABSENT, np.int8)
    if boxes:
        for start, end in boxes:
            sounding[max(round(start), 0) : max(round(end) + 1, 0)] = PRESENT
        weights = weights * 1e-3 + (sounding == PRESENT)
    else:
        sure = under_db < _SOUNDING_DB
        if crest_db < _SOUNDING_DB:
            # The clip may be a short sound in a loud background, which is not its class.
            salience_db = _salience(frames, levels.max() - 2 * _SOUNDING_DB * nats_per_db)
            # Where a clip was cut, its first and last frames hold a click that is no part of it.
            inner = salience_db[_EDGE_FRAMES:-_EDGE_FRAMES]
            sure &= salience_db >= inner.max(initial=0) - _SALIENT_DB * nats_per_db
        sounding[under_db < _QUIET_DB] = MASKED
        sounding[sure] = PRESENT
    return Activity(float(levels.max()), crest_db, weights, sounding)


def _salience(frames: Samples, floor: float) -> Samples:
    """How far each frame rises, in some band, over what is usual there."""
    sampled = np.sort(frames[:: len(frames) // _SAMPLED_FRAMES + 1], axis=0)
    usual = np.maximum(sampled[len(sampled) // 2], floor)
    blocks = np.split(frames, range(_BLOCK_FRAMES, len(frames), _BLOCK_FRAMES))
    return np.concatenate([(block - usual).max(axis=(1, 2)) for block in blocks])
