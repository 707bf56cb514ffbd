"""Arguments that name one path or several."""

import os
from collections.abc import Iterable
from pathlib import Path

from earmark.files import PathLike

Paths = PathLike | Iterable[PathLike]


def as_paths(paths: Paths) -> list[Path]:
    """List one path or several, each once."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return list({os.path.abspath(path): Path(path) for path in listed}.values())
