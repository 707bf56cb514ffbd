"""Which clips must stay on one side of every split."""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from earmark.datasets.clip_stats import ClipStats
from earmark.datasets.clips import PRESENT, Clip, Indices, Targets
from earmark.datasets.fingerprint import shared_audio
from earmark.datasets.name_groups import origin_in_name, sources_by_name
from earmark.messages import count

Pair = tuple[int, int]
# Fingerprint codes are 16 ms apart. An encoder's delay and padding stay within this many.
_COPY_TOLERANCE_CODES = 8


@dataclass(frozen=True)
class Groups:
    """Three ever finer ways to group the clips. Each holds a number for each clip, from 0."""

    index: Indices
    """By every sign of a common source, which includes file names and columns such as `site`."""
    certain: Indices
    """By shared audio, a shared file, or the groups that the user gave."""
    copies: Indices
    """By being the same clip, at any rate, gain or encoding."""
    duplicates: list[Pair]
    """Clips of different files with the same samples or bytes."""
    overlaps: list[Pair]
    """Clips of different files whose fingerprints match."""
    shared_sources: list[str]
    """Columns such as `site` with too few values to split by."""
    description: str
    """How many groups there are and what they rest on, as a phrase."""


def find_groups(clips: Sequence[Clip], stats: Sequence[ClipStats], targets: Targets) -> Groups:
    """Group clips by their audio, their names and what their tables say.

    Each sign of a common source links two clips, and a group is a connected component.

    Args:
        clips: The clips of a data set.
        stats: One for each clip.
        targets: `(clips, classes)`.

    Returns:
        The groups, with a sentence that says what they rest on.
    """
    files = [os.path.abspath(clip.path) for clip in clips]

    def across_files(pairs: Iterable[Pair]) -> list[Pair]:
        return [(one, other) for one, other in pairs if files[one] != files[other]]

    same_file = _pairs_with_equal_key(files)
    # Stretches of digital silence are equal without having a source in common.
    same_samples = _pairs_with_equal_key(
        [clip_stats.digest if clip_stats.peak else None for clip_stats in stats]
    )
    same_bytes = _pairs_with_equal_key(
        [clip_stats.file_digest if clip_stats.peak else None for clip_stats in stats]
    )
    duplicates = across_files(same_samples + same_bytes)
    fingerprints = [clip_stats.fingerprint for clip_stats in stats]
    shifts = {(one, other): shift for one, other, shift in shared_audio(fingerprints)}
    overlaps = [(a, b) for a, b in across_files(shifts) if stats[a].digest != stats[b].digest]
    copies = same_samples + [
        (a, b)
        for a, b in overlaps
        if max(abs(shifts[a, b]), abs(len(fingerprints[a]) - len(fingerprints[b])))
        <= _COPY_TOLERANCE_CODES
    ]
    certain = (
        _pairs_with_equal_key([clip.group for clip in clips]) + same_file + duplicates + overlaps
    )
    names = sources_by_name(clips)
    by_name = across_files(
        _pairs_with_equal_key(
            [None if clip.group else name for clip, name in zip(clips, names, strict=True)]
        )
    )
    columns = {f"the {name} column": (name, keys) for name, keys in _source_columns(clips)}
    origins = {f"the {name}s in file names": (name, keys) for name, keys in _origins(clips)}
    index, used, shared = _with_sources(columns | origins, targets, certain + by_name)
    reasons = ["the groups you gave"] if any(clip.group for clip in clips) else []
    reasons += used
    if same_file:
        reasons.append("clips of one recording")
    if duplicates or overlaps:
        reasons.append(f"shared audio ({count(_clips_in(duplicates + overlaps), 'clip')})")
    if by_name:
        example = " and ".join(clips[one].path.name for one in by_name[0])
        reasons.append(f"file names ({count(_clips_in(by_name), 'clip')}, such as {example})")
    description = (
        f"{count(int(index.max(initial=-1)) + 1, 'group')}, from {', '.join(reasons)}"
        if reasons
        else "each clip is its own group: none share audio or a name"
    )
    return Groups(
        index,
        _connected_components(len(clips), certain),
        _connected_components(len(clips), copies),
        list(dict.fromkeys(duplicates)),
        overlaps,
        shared,
        description,
    )


_Keys = list[str | None]


def _source_columns(clips: Sequence[Clip]) -> Iterator[tuple[str, _Keys]]:
    for name in dict.fromkeys(name for clip in clips for name, _ in clip.sources):
        yield name, [dict(clip.sources).get(name) for clip in clips]


def _origins(clips: Sequence[Clip]) -> Iterator[tuple[str, _Keys]]:
    """The recorders and the speakers that file names tell apart, where the user gave no group."""
    found = [None if clip.group else origin_in_name(clip) for clip in clips]
    for kind in sorted({origin[0] for origin in found if origin}):
        keys = [origin[1] if origin and origin[0] == kind else None for origin in found]
        files = {(key, clip.path) for key, clip in zip(keys, clips, strict=True) if key}
        if 1 < len({key for key, _ in files}) < len(files):
            yield kind, keys


def _with_sources(
    sources: dict[str, tuple[str, _Keys]], targets: Targets, links: list[Pair]
) -> tuple[Indices, list[str], list[str]]:
    """The groups, with the kinds of source that were used and those that would have left no split.

    A kind is used if most of the classes that had two groups or more still have.
    """
    index, used, unused = _connected_components(len(targets), links), [], []
    testable = groups_per_class(targets == PRESENT, index) > 1
    for description, (name, keys) in sources.items():
        extended = links + _pairs_with_equal_key(keys)
        merged = _connected_components(len(targets), extended)
        still = groups_per_class(targets == PRESENT, merged) > 1
        if 2 * still.sum() > testable.sum() or not testable.any():
            index, links = merged, extended
            used.append(description)
        else:
            unused.append(name)
    return index, used, list(dict.fromkeys(unused))


def _pairs_with_equal_key(keys: Sequence[Hashable | None]) -> list[Pair]:
    first: dict[Hashable, int] = {}
    pairs = ((first.setdefault(key, index), index) for index, key in enumerate(keys) if key)
    return [(earlier, index) for earlier, index in pairs if earlier != index]


def _clips_in(pairs: list[Pair]) -> int:
    return len({index for pair in pairs for index in pair})


def _connected_components(size: int, pairs: list[Pair]) -> Indices:
    ends = np.array(pairs, np.intp).reshape(-1, 2).T
    links = coo_array((np.ones(len(pairs), bool), tuple(ends)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def groups_per_class(present: np.ndarray, groups: Indices) -> Indices:
    """Count the groups in which each class occurs.

    Args:
        present: A `(clips, classes)` mask.
        groups: `(clips,)` group numbers.

    Returns:
        `(classes,)` counts.
    """
    rows, classes = np.nonzero(present)
    pairs = np.unique(np.stack([classes, groups[rows]]), axis=1)
    return np.bincount(pairs[0], minlength=present.shape[1])
