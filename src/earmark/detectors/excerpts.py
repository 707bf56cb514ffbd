"""The audio that a detector learns from, with what is known of each class in it."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from earmark.datasets.audio_info import read_audio_info
from earmark.datasets.clip_stats import ClipStats
from earmark.datasets.clips import ABSENT, PRESENT, Clip, Indices, Targets
from earmark.datasets.corpus import Corpus

UNSURE = -1
"""In place of a class, for a box that may hold any."""


@dataclass(frozen=True)
class Excerpt:
    """One channel of a fully annotated recording, or a labelled clip.

    Attributes:
        clip: Where its audio is.
        stats: Its length and rate, and a digest of its audio.
        members: The indices of the corpus's clips that lie in it.
        targets: `(classes,)`: whether each class occurs anywhere in it.
        boxes_s: `(boxes, 2)`: starts and ends, in seconds. A class that is present and has no box
            is a weak label: it may be anywhere.
        box_classes: `(boxes,)`: each box's class, or `UNSURE`.
    """

    clip: Clip
    stats: ClipStats
    members: Indices
    targets: Targets
    boxes_s: NDArray[np.float64]
    box_classes: Indices


def excerpts_of(corpus: Corpus) -> list[Excerpt]:
    """Join the clips of each annotated recording in `corpus` again, and keep the other clips."""
    excerpts, recordings = [], defaultdict[tuple[Path, int | None], list[int]](list)
    for index, (clip, targets) in enumerate(zip(corpus.clips, corpus.targets, strict=True)):
        if clip.path in corpus.dataset.annotated:
            recordings[clip.path, clip.channel].append(index)
            continue
        # A clip's boxes do not say which of several labels they have.
        boxes_s = np.reshape(clip.boxes_s if len(clip.labels) == 1 else (), (-1, 2))
        classes = np.full(len(boxes_s), targets.argmax())
        excerpts.append(
            Excerpt(clip, corpus.stats[index], np.array([index]), targets, boxes_s, classes)
        )
    whole = map(functools.partial(_whole_recording, corpus), recordings.values())
    return [*excerpts, *whole]


def _whole_recording(corpus: Corpus, members: Sequence[int]) -> Excerpt:
    first, stats = corpus.clips[members[0]], corpus.stats[members[0]]
    column, info = {label: n for n, label in enumerate(corpus.labels)}, read_audio_info(first.path)
    rows = [
        (box.start_s, box.end_s or box.start_s, own)
        for box in corpus.dataset.annotated[first.path]
        if first.channel is None or box.channel in (None, first.channel)
        for own in [column[name] for name in box.labels if name in column]
        or [UNSURE] * (box.negatives == ())
    ]
    boxes = np.reshape(sorted(rows), (-1, 3))
    classes = boxes[:, 2].astype(np.intp)
    is_present = np.isin(np.arange(len(column)), classes)
    samples = round(info.duration_s * info.sample_rate)
    return Excerpt(
        Clip(first.path, (), channel=first.channel),
        replace(stats, samples=samples, digest=f"{stats.file_digest} {first.channel}"),
        np.array(members),
        np.where(is_present, PRESENT, ABSENT).astype(np.int8),
        boxes[:, :2],
        classes,
    )


def without_held_out_labels(
    excerpt: Excerpt, corpus: Corpus, is_fitted: NDArray[np.bool_]
) -> Excerpt | None:
    """Return `excerpt` without the labels of its clips that are held out, or `None` if all are.

    `is_fitted` has a value for each clip of `corpus`.
    """
    held = [corpus.clips[index] for index in excerpt.members[~is_fitted[excerpt.members]]]
    if len(held) in (0, len(excerpt.members)):
        return None if held else excerpt
    spans = np.array([(clip.start_s, clip.end_s or np.inf) for clip in held])
    starts, ends = excerpt.boxes_s.T[:, :, None]
    kept = ~((starts >= spans[:, 0]) & (ends <= spans[:, 1])).any(1)
    classes = np.r_[excerpt.box_classes[kept], np.full(len(spans), UNSURE)]
    is_present = np.isin(np.arange(len(excerpt.targets)), classes)
    return replace(
        excerpt,
        targets=np.where(is_present, PRESENT, ABSENT).astype(np.int8),
        boxes_s=np.vstack([excerpt.boxes_s[kept], spans]),
        box_classes=classes,
    )
