"""A detector's time resolution, from the lengths of the annotated events and the gaps between."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmark.detectors.excerpts import UNSURE, Excerpt

_FRAMES_PER_EVENT, _STEPS_PER_EVENT, _STEPS_PER_GAP = 8, 4, 3
_SHORTEST_FRAME_S, _LONGEST_FRAME_S, _USUAL_FRAME_S = 0.001, 0.02, 0.01
_MAX_STEPS_PER_FRAME = 4


@dataclass(frozen=True)
class TimeResolution:
    """In seconds.

    Attributes:
        frame_s: The distance between the frames from which classes are told apart.
        steps_per_frame: How many times finer the boundaries of events are found.
        merge_gap_s: Detections that are closer than this are one event.
    """

    frame_s: float = _USUAL_FRAME_S
    steps_per_frame: int = 1
    merge_gap_s: float | None = None


def choose_resolution(excerpts: Sequence[Excerpt]) -> TimeResolution:
    """Return a timing that resolves nearly all boxes of `excerpts`, and the gaps between them."""
    lengths, gaps = [np.zeros(0)], [np.zeros(0)]
    for excerpt in excerpts:
        for own in set(excerpt.box_classes.tolist()) - {UNSURE}:
            starts, ends = excerpt.boxes_s[excerpt.box_classes == own].T
            lengths.append(ends - starts)
            gaps.append(starts[1:] - np.maximum.accumulate(ends)[:-1])
    lengths_s, gaps_s = (np.concatenate(one) for one in (lengths, gaps))
    if not (lengths_s := lengths_s[lengths_s > 0]).size:
        return TimeResolution()
    short_s = np.quantile(lengths_s, 0.25)
    gap_s = np.quantile(gaps_s[gaps_s > 0], 0.1) if (gaps_s > 0).any() else np.inf
    # In octaves, so that the folds of one set agree and share their features.
    octaves = np.log2(np.median(lengths_s) / _FRAMES_PER_EVENT / _USUAL_FRAME_S).round()
    frame_s = np.clip(_USUAL_FRAME_S * 2**octaves, _SHORTEST_FRAME_S, _LONGEST_FRAME_S)
    step_s = min(short_s / _STEPS_PER_EVENT, gap_s / _STEPS_PER_GAP)
    steps = np.clip(2 ** np.ceil(np.log2(frame_s / step_s)), 1, _MAX_STEPS_PER_FRAME)
    return TimeResolution(float(frame_s), int(steps), round(float(min(short_s, gap_s / 2) / 2), 6))
