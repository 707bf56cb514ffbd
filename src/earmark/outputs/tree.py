"""Names for outputs that mirror the folder tree of the inputs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from earmark.files import shared_depth
from earmark.outputs.owner import MARK


class OutputTree:
    """Maps each recording to a path under an output folder.

    Args:
        inputs: The files and folders that the user named. The tree starts at their common folder.
        are_folders: Whether all inputs are known to be folders, which need then not exist.
    """

    def __init__(self, inputs: Sequence[Path], are_folders: bool = False) -> None:
        self._base = Path.cwd()
        folders = [self._parts(p if are_folders or p.is_dir() else p.parent) for p in inputs]
        self._depth = shared_depth(folders)

    def output(self, folder: Path, file: Path, suffix: str) -> Path:
        """Return the path under `folder` for the recording `file`.

        It keeps the audio's own suffix, as `a.wav` and `a.flac` may lie side by side.
        """
        return folder / f"{Path(*self._parts(file)[self._depth :])}{MARK}{suffix}"

    def _parts(self, path: Path) -> tuple[str, ...]:
        anchor, *names = Path(os.path.normpath(self._base / path)).parts
        return (safe_name(anchor), *names)


def safe_name(text: str) -> str:
    """Make a label usable as one folder's name, on any system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$', "_", text[:60])
