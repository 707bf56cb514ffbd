"""Which clips must stay on one side of every split."""

import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from earmark.data.clips import Clip, Indices
from earmark.data.fingerprint import shared_audio
from earmark.data.names import sources_by_name
from earmark.data.survey import ClipFacts
from earmark.messages import count

Pair = tuple[int, int]


@dataclass(frozen=True)
class Groups:
    index: Indices
    """The group of each clip, counted from 0."""
    duplicates: list[Pair]
    overlaps: list[Pair]
    description: str


def find_groups(clips: Sequence[Clip], facts: Sequence[ClipFacts]) -> Groups:
    files = [os.path.abspath(clip.path) for clip in clips]

    def across_files(pairs: Iterable[Pair]) -> list[Pair]:
        return [(one, other) for one, other in pairs if files[one] != files[other]]

    given = _alike([clip.group for clip in clips])
    same_file = _alike(files)
    # Stretches of digital silence are equal without having a source in common.
    duplicates = across_files(
        _alike([fact.digest if fact.peak else None for fact in facts])
        + _alike([fact.file_digest if fact.peak else None for fact in facts])
    )
    overlaps = [
        (one, other)
        for one, other in across_files(shared_audio([fact.fingerprint for fact in facts]))
        if facts[one].digest != facts[other].digest
    ]
    names = sources_by_name(clips)
    by_name = across_files(
        _alike([None if clip.group else name for clip, name in zip(clips, names, strict=True)])
    )
    index = _components(len(clips), given + same_file + duplicates + overlaps + by_name)
    reasons = ["the groups you gave"] if any(clip.group for clip in clips) else []
    if same_file:
        reasons.append("clips of one recording")
    if duplicates or overlaps:
        reasons.append(f"shared audio ({count(_involved(duplicates + overlaps), 'clip')})")
    if by_name:
        example = " and ".join(clips[one].path.name for one in by_name[0])
        reasons.append(f"file names ({count(_involved(by_name), 'clip')}, such as {example})")
    description = (
        f"{count(int(index.max(initial=-1)) + 1, 'group')}, from {', '.join(reasons)}"
        if reasons
        else "each clip is its own group: none share audio or a name"
    )
    return Groups(index, list(dict.fromkeys(duplicates)), overlaps, description)


def _alike(keys: Sequence[Hashable | None]) -> list[Pair]:
    first: dict[Hashable, int] = {}
    pairs = ((first.setdefault(key, index), index) for index, key in enumerate(keys) if key)
    return [(earlier, index) for earlier, index in pairs if earlier != index]


def _involved(pairs: list[Pair]) -> int:
    return len({index for pair in pairs for index in pair})


def _components(size: int, pairs: list[Pair]) -> Indices:
    ends = np.array(pairs, np.intp).reshape(-1, 2).T
    links = coo_array((np.ones(len(pairs), bool), tuple(ends)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def sources_per_class(present: np.ndarray, groups: Indices) -> Indices:
    """For a `(clips, classes)` mask, the number of groups in which each class occurs."""
    rows, classes = np.nonzero(present)
    pairs = np.unique(np.stack([classes, groups[rows]]), axis=1)
    return np.bincount(pairs[0], minlength=present.shape[1])
