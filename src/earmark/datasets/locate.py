"""From a file name in a table to the file on this computer."""

import functools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from earmark.audio.find import audio_files
from earmark.errors import EarmarkError
from earmark.messages import some


class AudioLocator:
    """Tables are written on other machines and kept in other folders than their audio."""

    def __init__(self, roots: list[Path]) -> None:
        self._roots = roots

    @functools.cached_property
    def files(self) -> list[Path]:
        found = {_absolute(path): path for root in self._roots for path in audio_files(root)}
        return list(found.values())

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for path in self.files:
            for name in (path.name, path.stem):
                by_name[_key(name)].append(path)
        return by_name

    def locate(self, written: str, table: Path) -> Path:
        """The file that `table` calls `written`, which may lack its folders or its suffix."""
        relative = written.replace("\\", "/")
        for base in (table.parent, *self._roots, table.parent / ".."):
            if os.path.isfile(base / relative):
                return Path(os.path.normpath(base / relative))
        if os.path.isabs(relative) and os.path.isdir(os.path.dirname(relative)):
            raise FileNotFoundError(written)
        *folders, name = [part for part in relative.split("/") if part not in ("", ".")] or [""]
        candidates = self._by_name.get(_key(name), [])
        if not candidates:
            raise FileNotFoundError(written)
        wanted = [_key(folder) for folder in reversed(folders)]
        beside = [_key(folder) for folder in _absolute(table).parent.parts]

        def closeness(path: Path) -> tuple[int, int]:
            own = [_key(folder) for folder in _absolute(path).parent.parts]
            return shared_depth([own[::-1], wanted]), len(set(own) & set(beside))

        ranks = [closeness(path) for path in candidates]
        top = max(ranks)
        best = [path for path, rank in zip(candidates, ranks, strict=True) if rank == top]
        if folders and top[0] == 0 and wanted[0] in self._folder_names:
            # The folder is here and the file is not in it: a namesake is another recording.
            raise FileNotFoundError(written)
        if len(best) > 1:
            raise EarmarkError(
                f"{table}: '{written}' could be {some(best, 3)}. "
                "Give its folder and suffix, or keep the table beside its audio."
            )
        return best[0]

    def has(self, name: str) -> bool:
        return _key(name) in self._by_name

    @functools.cached_property
    def _folder_names(self) -> set[str]:
        return {_key(path.parent.name) for path in self.files}


def recording_name(annotation: Path, locator: AudioLocator) -> str | None:
    """The recording that an annotation file is named after: `a` for `a.Table.1.selections.txt`."""
    name = annotation.name
    ends = [separator.start() for separator in re.finditer(r"[._\- ]", name)]
    stems = (name[:end] for end in reversed(ends) if not re.match(r"[_\- ]\d", name[end:]))
    return next((stem for stem in stems if locator.has(stem)), None)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _key(name: str) -> str:
    # Label Studio turns spaces into underscores, and macOS stores accents apart from their letters.
    return unicodedata.normalize("NFC", name).casefold().replace(" ", "_")


def shared_depth(places: Sequence[Sequence[str]]) -> int:
    """For how many folder names all `places` agree."""
    levels = zip(*places, strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
