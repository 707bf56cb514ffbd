"""From a file name in a table to the file on this computer."""

import functools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from earmark.audio.find import audio_files
from earmark.errors import EarmarkError
from earmark.messages import some
from earmark.tables.header import has_audio_suffix

# Each length of id takes an index of its own. A hexadecimal SHA-256 has at most this many words.
_MAX_ID_WORDS = 64
_Tail = tuple[str, ...]
"""The last parts of a path, innermost first, as `_key` spells them."""


class AudioLocator:
    """Finds recordings for tables that were written elsewhere, in constant time for each name.

    Folders are listed only when a path does not lead straight to a file.

    Args:
        roots: The folders to search.
        list_audio: Lists the audio under one of them.
    """

    def __init__(
        self, roots: list[Path], list_audio: Callable[[Path], list[Path]] = audio_files
    ) -> None:
        self._roots, self._list_audio = roots, list_audio
        self._narrowed: dict[_Tail, dict[str, list[Path]]] = {}
        self._in_folder: dict[_Tail, dict[str, list[Path]]] = {}
        self._by_words: dict[int, dict[str, list[Path]]] = {}

    @functools.cached_property
    def files(self) -> list[Path]:
        """Every recording under the roots, once."""
        listed = (path for root in self._roots for path in self._list_audio(root))
        return list({os.path.abspath(path): path for path in listed}.values())

    @functools.cached_property
    def folder_names(self) -> set[str]:
        """The names of the folders that hold recordings, without case."""
        return {path.parent.name.casefold() for path in self.files}

    def count(self) -> int:
        """Return how many recordings there are."""
        return len(self.files)

    def has(self, name: str) -> bool:
        """Return whether `name` is the path, the file name or the stem of a recording."""
        if has_audio_suffix(name) and self._is_file(name):
            return True
        return _key(name.replace("\\", "/").rpartition("/")[2]) in self._by_name

    def in_absent_folders(self, names: Iterable[str]) -> set[str]:
        """Return the `names` of one table whose folder is not here, while a namesake's folder is.

        In a part of a data set, `up/a.wav` is missing and is not the `yes/a.wav` of another row.
        """
        parts = {name: name.replace("\\", "/").split("/")[-2:] for name in names}
        pairs = {name: own for name, own in parts.items() if len(own) == 2}
        if len({file for _, file in pairs.values()}) == len(pairs):
            return set()
        absent = {name for name, own in pairs.items() if _key(own[0]) not in self._folder_keys}
        taken = {file for name, (_, file) in pairs.items() if name not in absent}
        return {name for name in absent if pairs[name][1] in taken and not self._is_file(name)}

    def _is_file(self, name: str) -> bool:
        return any(os.path.isfile(root / name) for root in self._roots)

    def containing(self, part: str) -> list[Path]:
        """Return the recordings whose names hold `part` as whole words and numbers."""
        size = len(words := _words(part))
        if not 0 < size <= _MAX_ID_WORDS:
            return []

        def runs(path: Path) -> set[str]:
            own = _words(path.stem)
            return {" ".join(own[at : at + size]) for at in range(len(own) - size + 1)}

        if size not in self._by_words:
            self._by_words[size] = _index(self.files, runs)
        return self._by_words[size].get(" ".join(words), [])

    def has_namesakes(self, name: str) -> bool:
        """Return whether `locate` had to choose among several recordings with this bare `name`."""
        return (_key(name),) in self._in_folder

    def named_after(self, label_file: Path) -> str | None:
        """Return the recording that `label_file` is named after, if any: `a` for `a_labels.csv`."""
        name = label_file.name
        ends = [separator.start() for separator in re.finditer(r"[._\- ]", name)]
        stems = (name[:end] for end in reversed(ends) if not re.match(r"[_\- ]\d", name[end:]))
        return next((stem for stem in stems if _key(stem) in self._by_name), None)

    def locate(self, written: str, table: Path, hints: Sequence[str] = ()) -> Path:
        """Find the recording that a label file names.

        Args:
            written: Its path, which may be a Windows path or lack its folders or its suffix.
            table: The label file. Of recordings with the same name, the one that has the most
                folder names in common with it wins.
            hints: The other cells of the row, one of which may name the recording's folder.

        Raises:
            FileNotFoundError: No recording fits.
            EarmarkError: Several fit equally well.
        """
        relative = written.replace("\\", "/")
        for base in (table.parent, *self._roots, table.parent / ".."):
            if os.path.isfile(direct := os.path.join(base, relative)):
                return Path(os.path.normpath(direct))
        if os.path.isabs(relative) and os.path.isdir(os.path.dirname(relative)):
            raise FileNotFoundError(written)
        *folders, name = [_key(p) for p in relative.split("/") if p not in ("", ".")] or [""]
        if name not in self._by_name:
            raise FileNotFoundError(written)
        tail, candidates = self._longest_tail(name, folders)
        if folders and len(tail) == 1 and folders[-1] in self._folder_keys:
            # The folder is here and the file is not in it: a namesake is another recording.
            raise FileNotFoundError(written)
        best = self._nearest(tail, candidates, table, hints) if len(candidates) > 1 else candidates
        if len(best) > 1:
            raise EarmarkError(
                f"{table}: '{written}' could be {some(best, 3)}. "
                "Give its folder and suffix, or keep the table beside its audio."
            )
        return best[0]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        return _index(self.files, lambda path: (_key(path.name), _key(path.stem)))

    @functools.cached_property
    def _folder_keys(self) -> set[str]:
        return set(map(_key, self.folder_names))

    def _longest_tail(self, name: str, folders: list[str]) -> tuple[_Tail, list[Path]]:
        """Walk a trie of reversed paths, whose nodes are built when they are first visited."""
        tail: _Tail = (name,)
        candidates = self._by_name[name]
        for folder in reversed(folders):
            if tail not in self._narrowed:
                level = slice(len(tail) - 1, len(tail))
                keys = functools.partial(_folders, part=level)
                self._narrowed[tail] = _index(candidates, keys)
            if folder not in self._narrowed[tail]:
                break
            tail, candidates = (*tail, folder), self._narrowed[tail][folder]
        return tail, candidates

    def _nearest(
        self, tail: _Tail, candidates: list[Path], table: Path, hints: Sequence[str]
    ) -> list[Path]:
        if tail not in self._in_folder:
            self._in_folder[tail] = _index(candidates, lambda path: set(_folders(path)))
        beside = _folders(table)
        names = {*beside, *(_key(part) for hint in hints for part in re.split(r"[\\/]", hint))}
        # Only the candidates under the rarest of these names are ranked.
        sharing = (self._in_folder[tail].get(name) for name in sorted(names))
        ranks = {
            path: (len(names.intersection(own := _folders(path))), own == beside)
            for path in min(filter(None, sharing), key=len, default=candidates)
        }
        top = max(ranks.values())
        return [path for path, rank in ranks.items() if rank == top]


def _index(paths: list[Path], keys: Callable[[Path], Iterable[str]]) -> dict[str, list[Path]]:
    index = defaultdict(list)
    for path in paths:
        for key in keys(path):
            index[key].append(path)
    return dict(index)


def _folders(path: Path, part: slice = slice(None)) -> list[str]:
    """The folders above a file, innermost first."""
    return [_key(name) for name in os.path.abspath(path).split(os.sep)[-2::-1][part]]


def _words(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", _key(name))


def _key(name: str) -> str:
    # Label Studio turns spaces into underscores, and macOS stores accents apart from their letters.
    return unicodedata.normalize("NFC", name).casefold().replace(" ", "_")
