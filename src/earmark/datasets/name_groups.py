"""Guessing from file names which clips share a recording, a recorder or a speaker."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from earmark.datasets.clips import Clip
from earmark.datasets.path_fields import NAME_PART

_TIME_STAMP = re.compile(
    r"(?<!\d)(?:19|20)\d\d([-_.]?)[01]\d\1[0-3]\d[t_ -]?\d\d([-_.:]?)\d\d\2\d\d"
)
_PIECE = re.compile(
    r"[-_ .]+(?:(?:seg(?:ment)?|chunk|part|slice|cut|crop|win(?:dow)?|aug)[-_ .]?\d+|copy)\b.*"
    # The start and the end of the cut, as in `_12.0_15.0` or `_12s-15s`.
    r"|([-_]\d+(\.\d+s?|m?s)){2}$"
)
# BirdNET puts a score and a rank before the name of the recording that it cuts.
_SCORE_AND_RANK = re.compile(r"^[01]\.\d{3}_\d+_")
_LONG_ID = re.compile(r"\d{5}(?!\d*hz)")


def sources_by_name(clips: Sequence[Clip]) -> list[str | None]:
    """Return, for each of `clips`, the start of its name that other cuts share, or `None`."""
    stems = [_stem(clip) for clip in clips]
    # A token in every name, such as a project's year, tells no sources apart.
    everywhere = set.intersection(*(set(NAME_PART.findall(stem)) for stem in stems or [""]))
    keys = [_source(stem, clip, everywhere) for stem, clip in zip(stems, clips, strict=True)]
    members = defaultdict(list)
    for index, key in enumerate(keys):
        members[key].append(index)
    class_sizes = Counter(clip.labels for clip in clips)

    def is_source(key: str, indices: list[int]) -> bool:
        if len({stems[index] for index in indices}) < 2:
            return False
        sizes = Counter(clips[index].labels for index in indices)
        # In `tone440_1`, `tone440_2`, ... the start names a whole class and not a recording.
        names_classes = all(class_sizes[labels] == size for labels, size in sizes.items())
        return not names_classes or bool(_LONG_ID.search(key))

    accepted = {key for key, indices in members.items() if key and is_source(key, indices)}
    return [key if key in accepted else None for key in keys]


def origin_in_name(clip: Clip) -> tuple[str, str] | None:
    """Return `("recorder", name)` or `("speaker", name)`, if the clip's file name gives one.

    Recorders put their name before a time stamp, and Speech Commands puts a speaker's before
    `_nohash_`.
    """
    stem = _stem(clip)
    if "_nohash_" in stem:
        return "speaker", stem.partition("_nohash_")[0]
    stamp = _TIME_STAMP.search(stem)
    tokens = NAME_PART.findall(stem[: stamp.start()]) if stamp else []
    own = _label_words(clip)
    name = "_".join(token for token in tokens if token not in own)
    return ("recorder", name) if name else None


def _label_words(clip: Clip) -> set[str]:
    return {word for label in clip.labels for word in NAME_PART.findall(label.casefold())}


def _stem(clip: Clip) -> str:
    return _SCORE_AND_RANK.sub("", clip.path.stem.casefold())


def _source(stem: str, clip: Clip, everywhere: set[str]) -> str:
    if stamp := _TIME_STAMP.search(stem):
        return stem[: stamp.end()]
    if piece := _PIECE.search(stem):
        return stem[: piece.start()]
    own = _label_words(clip)
    tokens = list(NAME_PART.finditer(stem))
    telling = [t for t in tokens if t[0] not in everywhere and t[0] not in own]
    numbered = [token for token in telling if re.search(r"\d", token[0])]
    for token in numbered:
        is_counter = len(numbered) > 1 and token is tokens[-1] and not _LONG_ID.search(token[0])
        if re.search(r"\d{3}", token[0]) and not is_counter:
            return stem[: token.end()]
    # With short numbers, as in `rec1_007`, the source is whatever comes before the counter.
    if len(numbered) > 1 or (numbered and numbered[0] is not tokens[-1]):
        return stem[: numbered[0].end()]
    return stem
