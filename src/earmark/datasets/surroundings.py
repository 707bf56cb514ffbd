"""Background clips from the audio around reviewed detections.

Without them, a model that has learned to avoid one false alarm raises others at the same site.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.datasets.clips import Clip
from earmark.datasets.windows import free_stretches
from earmark.messages import count, log


def cut_surroundings(around: Sequence[Clip], boxes: Sequence[Clip], window_s: float) -> list[Clip]:
    """Cut background clips that keep clear of every box that has, or may have, a class.

    Args:
        around: Stretches in which the detector found nothing but the reviewed detection.
        boxes: The reviewed detections.
        window_s: The shortest clip, in seconds.

    Returns:
        Clips that are fitted on and never scored.
    """
    by_place: dict[tuple[Path, int | None], list[Clip]] = defaultdict(list)
    for stretch in around:
        by_place[stretch.path, stretch.channel].append(stretch)
    taken = defaultdict(list)
    for box in boxes:
        if box.labels or box.negatives == ():
            taken[box.path].append((box.start_s, box.end_s or box.start_s))
    clips = [
        replace(own[0], start_s=start_s, end_s=end_s, fold=None, split=None)
        for own in by_place.values()
        for start_s, end_s in free_stretches([*taken[own[0].path], *_gaps(own)], window_s, window_s)
    ]
    if clips:
        log.info(
            f"Also learning from {count(len(clips), 'clip')} around the reviewed detections, "
            "in which the model had found nothing. They are never scored."
        )
    return clips


def _gaps(stretches: Sequence[Clip]) -> Iterator[tuple[float, float]]:
    """The times that none of the stretches covers."""
    reach_s = 0.0
    for stretch in sorted(stretches, key=lambda clip: clip.start_s):
        if stretch.start_s > reach_s:
            yield reach_s, stretch.start_s
        reach_s = max(reach_s, stretch.end_s or 0.0)
    yield reach_s, math.inf
