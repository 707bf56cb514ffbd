"""Which recording a table means, also after the table or the recordings have been moved."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from earmark.errors import EarmarkError

Parts = tuple[str, ...]


class RecordingNames:
    """Looks up recordings by the paths that tables give. They need not exist any more.

    Args:
        paths: The absolute path of each recording.
        roots: The folders in which they were looked for.
    """

    def __init__(self, paths: Sequence[str], roots: Sequence[Path]) -> None:
        self._paths, self._parts = paths, [_parts(path) for path in paths]
        self._by_path: dict[Parts, list[int]] = defaultdict(list)
        self._from_root: dict[Parts, list[int]] = defaultdict(list)
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._found: dict[tuple[str, Path], int | None] = {}
        tops = {_parts(str(root)) for root in roots}
        for number, parts in enumerate(self._parts):
            depth = next((n for n in range(1, len(parts)) if parts[:n] in tops), len(parts) - 1)
            self._by_path[parts].append(number)
            self._from_root[parts[depth - 1 :]].append(number)
            self._by_name[parts[-1]].append(number)

    def find(self, name: str, folder: Path) -> int | None:
        """Return the number of the recording that a table in `folder` calls `name`, if any.

        That is the recording at that path. Otherwise it is the one with the same path from its
        root's name on, and otherwise the one whose path ends with `name`.

        Raises:
            EarmarkError: Several recordings fit equally well.
        """
        if (name, folder) not in self._found:
            numbers = self._candidates(name, folder)
            if len(numbers) > 1:
                # Names that differ only in their case are different files on some systems.
                spelled = name.replace("\\", "/")
                exact = [n for n in numbers if Path(self._paths[n]).as_posix().endswith(spelled)]
                if len(exact) != 1:
                    first, second, *_ = (self._paths[number] for number in numbers)
                    raise EarmarkError(f"'{name}' could be {first} or {second}. Give its folder.")
                numbers = exact
            self._found[name, folder] = numbers[0] if numbers else None
        return self._found[name, folder]

    def _candidates(self, name: str, folder: Path) -> list[int]:
        place = os.path.abspath(os.path.join(folder, name.replace("\\", "/")))
        whole, own = _parts(place), tuple(part for part in _parts(name) if part != "..")
        if whole in self._by_path:
            return self._by_path[whole]
        for first in range(len(whole)):
            if whole[first:] in self._from_root:
                return self._from_root[whole[first:]]
        if not own or os.path.exists(place):  # Then it is another recording of the same name.
            return []
        return [n for n in self._by_name.get(own[-1], []) if self._parts[n][-len(own) :] == own]


def _parts(path: str) -> Parts:
    """Tables are written on any system, and hold escapes for bytes that are not text."""
    text = unicodedata.normalize("NFC", path.encode(errors="backslashreplace").decode())
    return PureWindowsPath(text.casefold()).parts
