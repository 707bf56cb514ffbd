"""Names for outputs that mirror the tree of the inputs."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

MARK = ".earmark"


class Mirror:
    def __init__(self, inputs: Sequence[Path]) -> None:
        self._base = Path.cwd()
        places = [self._parts(path if path.is_dir() else path.parent) for path in inputs]
        levels = zip(*places, strict=False)
        self._depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))

    def _parts(self, path: Path) -> tuple[str, ...]:
        anchor, *names = Path(os.path.normpath(self._base / path)).parts
        return (safe_name(anchor), *names)

    def relative(self, file: Path) -> Path:
        return Path(*self._parts(file)[self._depth :])

    def output(self, folder: Path, file: Path, suffix: str) -> Path:
        """It keeps the audio's own suffix, as `a.wav` and `a.flac` may lie side by side."""
        return folder / f"{self.relative(file)}{MARK}{suffix}"


def safe_name(text: str) -> str:
    """A label as one folder's name, on any system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$', "_", text[:60])
