"""Background clips from the audio around reviewed detections.

Without them, a model that has learned to avoid one false alarm raises others at the same site.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from earmark.datasets.clips import Clip
from earmark.datasets.windows import free_stretches, gaps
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
    clips = []
    for (path, _), own in by_place.items():
        outside = gaps([(clip.start_s, clip.end_s or 0.0) for clip in own], math.inf)
        for start_s, end_s in free_stretches([*taken[path], *outside], window_s, window_s):
            clips.append(replace(own[0], start_s=start_s, end_s=end_s, fold=None, split=None))
    if clips:
        log.info(
            f"Also learning from {count(len(clips), 'clip')} around the reviewed detections, "
            "in which the model had found nothing. They are never scored."
        )
    return clips
