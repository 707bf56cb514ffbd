"""Energy-based activity detection: in which frames of a clip its labelled sound is present."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earmark.audio.decode import Samples
from earmark.datasets.clips import ABSENT, MASKED, PRESENT

Stretches = Sequence[tuple[float, float]]

# A frame is active within 30 dB of the clip's peak, and inactive more than 40 dB below it.
_ACTIVE_DB, _QUIET_DB = 30, 40
_SALIENT_DB = 15  # In a loud background, an active frame is also this near to the peak salience.
_SAMPLED_FRAMES = 64  # Each band's median is estimated from this many frames.
_BLOCK_FRAMES = 1 << 15  # Long clips are processed in blocks, to bound the memory.
_EDGE_FRAMES = 3  # Ignored at either end of a clip when the peak salience is found.


@dataclass(frozen=True)
class Activity:
    """The levels of one clip, and where its sound is active."""

    peak: float
    """The highest log-mel value."""
    crest_db: float
    """From the clip's median level to its peak."""
    weights: Samples
    """For each frame, the relative probability that a crop is placed around it."""
    sounding: NDArray[np.int8]
    """PRESENT, ABSENT or MASKED for each frame."""


def activity_of(frames: Samples, nats_per_db: float, boxes: Stretches) -> Activity:
    """Find where a clip's sound is active.

    Args:
        frames: The clip's log-mel features, `(frames, channels, bands)`.
        nats_per_db: The change in a feature for 1 dB.
        boxes: The annotated starts and ends, in frames. Without any, the levels decide.
    """
    levels = frames.max(axis=(1, 2))
    under_db = (levels.max() - levels) / nats_per_db
    weights = (10 ** (-under_db / 40) * (under_db < _QUIET_DB)).astype(np.float32, copy=False)
    crest_db = float(np.median(under_db))
    sounding = np.full(len(frames), ABSENT, np.int8)
    if boxes:
        for start, end in boxes:
            sounding[max(round(start), 0) : max(round(end) + 1, 0)] = PRESENT
        weights = weights * 1e-3 + (sounding == PRESENT)
    else:
        is_active = under_db < _ACTIVE_DB
        if crest_db < _ACTIVE_DB:
            # The clip may be a short sound in a loud background, which is not its class.
            salience_db = _salience(frames, float(levels.max()) - 2 * _ACTIVE_DB * nats_per_db)
            # Where a clip was cut, its first and last frames hold a click that is no part of it.
            inner = salience_db[_EDGE_FRAMES:-_EDGE_FRAMES]
            is_active &= salience_db >= inner.max(initial=0) - _SALIENT_DB * nats_per_db
        sounding[under_db < _QUIET_DB] = MASKED
        sounding[is_active] = PRESENT
    return Activity(float(levels.max()), crest_db, weights, sounding)


def _salience(frames: Samples, floor: float) -> Samples:
    """Return each frame's largest rise over a band's median, which is at least `floor`."""
    sampled = np.sort(frames[:: len(frames) // _SAMPLED_FRAMES + 1], axis=0)
    median = np.maximum(sampled[len(sampled) // 2], floor)
    blocks = np.split(frames, range(_BLOCK_FRAMES, len(frames), _BLOCK_FRAMES))
    return np.concatenate([(block - median).max(axis=(1, 2)) for block in blocks])
