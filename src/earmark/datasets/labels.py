"""From labels as people write them to classes, hard negatives and background."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from earmark.datasets.clips import Clip
from earmark.errors import UsageError
from earmark.messages import log, some

BACKGROUND_NAMES = frozenset({"noise", "other", "background", "silence"})
MAX_CLASSES = 10_000


def _key(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


class Vocabulary:
    """Decides what each written label means, from all labels of a data set.

    `classes` keeps or merges labels; `known` are a model's classes, whose spelling wins.
    """

    def __init__(
        self, written: Iterable[str], classes: Sequence[str] = (), known: Sequence[str] = ()
    ) -> None:
        cells = Counter(written)
        self._alone = {_key(cell).removeprefix("-") for cell in cells} | set(map(_key, known))
        self._whole = {*known, *classes}
        self._parts = {cell: self._split(cell) for cell in cells}
        uses: Counter[str] = Counter()
        for cell, parts in self._parts.items():
            uses.update(dict.fromkeys(parts, cells[cell]))
        self._keys = {_key(label) for label in (*uses, *known)}
        positives = [
            label for label, _ in uses.most_common() if not self._is_negative(label)
            if not label.endswith("?")
        ]  # fmt: skip
        self._choose_classes(positives, classes, known)
        if listed := [cell for cell, parts in self._parts.items() if len(parts) > 1]:
            log.info(f"Read as several labels each: {some([repr(cell) for cell in listed], 3)}.")

    def _split(self, cell: str) -> list[str]:
        if cell in self._whole:
            return [cell]
        if re.fullmatch(r"""\[\s*(['"].*['"])?\s*\]""", cell):
            return [match[2] for match in re.finditer(r"""(['"])(.*?)\1""", cell)]
        labels: list[str] = []
        for part in re.split(r"[;|]", cell):
            # "Air horn, truck horn" is one label; "dog,rain" and "dog, rain" beside "dog" are two.
            pieces = part.split(",")
            listed = any(_key(piece) in self._alone for piece in pieces) or ", " not in part
            labels += pieces if listed and not re.search(r"\d,\d+\s*[^\W\d]", part) else [part]
        return [" ".join(label.split()) for label in labels if label.strip()]

    def _is_negative(self, label: str) -> bool:
        return label.startswith("-") and (
            _key(label[1:]) in self._keys or re.match(r"-[^\W\d]", label) is not None
        )

    def _choose_classes(
        self, used: list[str], classes: Sequence[str], known: Sequence[str]
    ) -> None:
        self._exact: dict[str, str] = {label: label for label in known}
        for entry in classes:
            name, _, members = (part.strip() for part in entry.partition("="))
            for member in map(str.strip, members.split("+") if members else [name]):
                if _key(member) not in self._keys:
                    raise UsageError(f"No clip is labelled '{member}'. Labels: {some(used, 20)}.")
                self._exact[member] = name
        self._folded = {_key(label): name for label, name in self._exact.items()}
        background = [label for label in used if _key(label) in BACKGROUND_NAMES]
        if not classes:
            kept = [label for label in used if label not in background] or used
            spellings = defaultdict(list)
            for label in kept:
                spellings[_key(label)].append(label)
                self._folded.setdefault(_key(label), label)
            self.merged = [names for names in spellings.values() if len(names) > 1]
        else:
            self.merged = []
        self.labels = tuple(sorted(set(filter(None, map(self._class_of, used)))))
        if assumed := [label for label in background if self._class_of(label) is None]:
            log.info(
                f"Taken to hold no target class: {some(assumed)}. "
                "To make one a class of its own, list it in --classes."
            )
        # One class needs something to be told from, so the labels that were not kept serve.
        self._others_are_background = len(self.labels) == 1

    def _class_of(self, label: str) -> str | None:
        return self._exact.get(label) or self._folded.get(_key(label))

    def keeps(self, cell: str) -> bool:
        return any(map(self._class_of, self._parts.get(cell, [])))

    def interpret(self, clip: Clip) -> Clip | None:
        """The clip with its classes, or `None` if it says nothing about any of them."""
        written = [label for cell in clip.labels for label in self._parts[cell]]
        present = {name for label in written if (name := self._class_of(label))}
        absent = {self._class_of(label[1:]) for label in written if self._is_negative(label)}
        doubts = {self._class_of(label.rstrip("? ")) for label in written if label.endswith("?")}
        if present:
            unsure = doubts - present
            negatives = tuple(sorted(set(self.labels) - present - unsure)) if unsure else None
            return replace(clip, labels=tuple(sorted(present)), negatives=negatives)
        if doubts:
            return None if clip.is_whole_file else replace(clip, labels=(), negatives=())
        if absent:
            named = tuple(sorted(filter(None, absent)))
            return replace(clip, labels=(), negatives=named) if named else None
        is_background = not written or any(_key(label) in BACKGROUND_NAMES for label in written)
        if is_background or self._others_are_background or not clip.is_whole_file:
            return replace(clip, labels=())
        return None
