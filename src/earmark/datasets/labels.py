"""From labels as people write them to classes, hard negatives and background."""

import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from earmark.datasets.clips import Clip
from earmark.errors import UsageError
from earmark.messages import log, some
from earmark.tables.cells import parse_list

MAX_CLASSES = 10_000
_BACKGROUND_NAMES = {"noise", "other", "background", "silence", "background noise", "nocall"}
NO_CLASS = "[]"
"""The label of a clip that is marked as holding none of the classes: an empty list."""
# What a model answers for none of its classes, so no class can have this name.
_UNKNOWN = "unknown"


def spelling_key(label: str) -> str:
    """Return what all spellings of a `label` share, whatever their case, spacing or full stop."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
    # pandas writes the class 3 as 3.0 in any table where one row has no class.
    return plain.removesuffix(".0") if re.fullmatch(r"\d+\.0", plain) else plain


def _bare(label: str) -> str:
    """Speech Commands writes `_background_noise_` and `_unknown_`."""
    return spelling_key(label.replace("_", " "))


def is_background_name(label: str) -> bool:
    """Return whether a `label`, such as `noise`, says that a clip holds no target class."""
    return _bare(label) in _BACKGROUND_NAMES or _bare(label) == _UNKNOWN


def is_positive(label: str) -> bool:
    """Return whether a written `label` names a sound, and not a rejection, a doubt or none."""
    return label != NO_CLASS and not label.startswith("-") and not label.endswith("?")


class Vocabulary:
    """Decides what each written label means, from all labels of a data set.

    Args:
        written: Every label cell or folder name, once for each use.
        classes: The labels to keep, or to merge as in `bird=robin+wren`.
        known: The classes of a model, whose spelling wins.
        exact: Labels that are one name, whatever they hold.

    Attributes:
        labels: The classes, sorted.
        merged: Spellings that were taken for one class.

    Raises:
        UsageError: `classes` names a label that no clip has, or a class `unknown`.
    """

    def __init__(
        self,
        written: Iterable[str],
        classes: Sequence[str] = (),
        known: Sequence[str] = (),
        exact: Iterable[str] = (),
    ) -> None:
        cells = Counter(written)
        self._parts = _split_cells(cells, {*known, *classes, *exact}, known)
        uses: Counter[str] = Counter()
        for cell, parts in self._parts.items():
            uses.update(dict.fromkeys(parts, cells[cell]))
        self._keys = {spelling_key(label) for label in (*uses, *known)}
        positives = [
            label for label, _ in uses.most_common() if not self._is_negative(label)
            if not label.endswith("?")
        ]  # fmt: skip
        self._choose_classes(positives, classes, known)
        if listed := [cell for cell, parts in self._parts.items() if len(parts) > 1]:
            log.info(f"Read as several labels each: {some([repr(cell) for cell in listed], 3)}.")

    def _is_negative(self, label: str) -> bool:
        return label.startswith("-") and (
            spelling_key(label[1:]) in self._keys or re.match(r"-[^\W\d]", label) is not None
        )

    def _choose_classes(
        self, used: list[str], classes: Sequence[str], known: Sequence[str]
    ) -> None:
        self._exact: dict[str, str] = {label: label for label in known}
        for entry in classes:
            name, _, members = (part.strip() for part in entry.partition("="))
            if spelling_key(name) == _UNKNOWN:
                raise UsageError(
                    f"'{name}' is the answer for none of the classes. "
                    f"Give this class another name, as in --classes stray={name}."
                )
            for member in map(str.strip, members.split("+") if members else [name]):
                if spelling_key(member) not in self._keys:
                    raise UsageError(f"No clip is labelled '{member}'. Labels: {some(used, 20)}.")
                self._exact[member] = name
        self._folded = {spelling_key(label): name for label, name in self._exact.items()}
        background = [label for label in used if is_background_name(label)]
        if not classes:
            kept = [label for label in used if label not in background]
            kept = kept or [label for label in used if _bare(label) != _UNKNOWN]
            spellings = defaultdict(list)
            for label in kept:
                spellings[spelling_key(label)].append(label)
                self._folded.setdefault(spelling_key(label), label)
            self.merged = [names for names in spellings.values() if len(names) > 1]
        else:
            self.merged = []
        self.labels = tuple(sorted(set(filter(None, map(self._class_of, used)))))
        if assumed := [label for label in background if self._class_of(label) is None]:
            renamed = " under a new name, as in stray=unknown" * (_UNKNOWN in map(_bare, assumed))
            log.info(
                f"Taken to hold no target class: {some(assumed)}. "
                f"To make one a class of its own, list it in --classes{renamed}."
            )
        # One class needs something to be told from, so the labels that were not kept serve.
        self._others_are_background = len(self.labels) == 1

    def _class_of(self, label: str) -> str | None:
        return self._exact.get(label) or self._folded.get(spelling_key(label))

    def interpret(self, clip: Clip) -> Clip | None:
        """Return `clip` with its classes, or `None` if it says nothing about any of them."""
        written = [label for cell in clip.labels for label in self._parts[cell]]
        present = {name for label in written if (name := self._class_of(label))}
        absent = {self._class_of(label[1:]) for label in written if self._is_negative(label)}
        doubts = {self._class_of(label.rstrip("? ")) for label in written if label.endswith("?")}
        if present:
            unsure = doubts - present
            negatives = tuple(sorted(set(self.labels) - present - unsure)) if unsure else None
            return replace(clip, labels=tuple(sorted(present)), negatives=negatives)
        # A box marked `unknown` holds a sound that nobody could name, which may be any class.
        if doubts or (not clip.is_whole_file and _UNKNOWN in map(_bare, written)):
            return None if clip.is_whole_file else replace(clip, labels=(), negatives=())
        if absent:
            named = tuple(sorted(filter(None, absent)))
            return replace(clip, labels=(), negatives=named) if named else None
        is_background = not written or any(map(is_background_name, written))
        if is_background or self._others_are_background or not clip.is_whole_file:
            return replace(clip, labels=())
        return None


def _split_cells(
    cells: Collection[str], whole: set[str], known: Sequence[str]
) -> dict[str, list[str]]:
    """The labels in each cell. A comma separates labels only where the data shows that it does."""
    items = {cell: [cell] if cell in whole else parse_list(cell) for cell in cells}
    texts = {cell: re.split(r"[;|]", cell) for cell, own in items.items() if own is None}
    parts = {part for own in (*texts.values(), *filter(None, items.values())) for part in own}
    alone = {spelling_key(part).removeprefix("-") for part in parts} | set(map(spelling_key, known))
    # A decimal comma, as in "0,5 kHz" or "2,4-D", separates nothing.
    pieces = {
        part: part.split(",")
        for own in texts.values()
        for part in own
        if "," in part and not re.search(r"\d,\d+[\s-]*[^\W\d]", part)
    }
    lists = {part for part, own in pieces.items() if not alone.isdisjoint(map(spelling_key, own))}
    # Names such as "Owl, barn" and "Owl, tawny" share a piece too, but have a space in them.
    unspaced = {part for part in pieces if ", " not in part}
    uses = Counter(
        key for own in {frozenset(map(spelling_key, pieces[p])) for p in unspaced} for key in own
    )
    if lists & unspaced or max(uses.values(), default=0) > 1:
        lists |= unspaced
    for cell, own in texts.items():
        labels = (label for part in own for label in (pieces[part] if part in lists else [part]))
        items[cell] = [" ".join(label.split()) for label in labels if label.strip()]
    composed = functools.partial(unicodedata.normalize, "NFC")
    return {cell: list(map(composed, own or [])) for cell, own in items.items()}
