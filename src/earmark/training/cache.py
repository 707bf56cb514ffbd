"""The folder of cached features, which is kept under a size limit."""

import contextlib
import os
from pathlib import Path

from platformdirs import user_cache_path

LIMIT_BYTES = 20 << 30
_SUFFIX = ".features"


def entry(key: str) -> Path:
    folder = Path(os.environ.get("EARMARK_CACHE") or user_cache_path("earmark", appauthor=False))
    return folder / f"{key}{_SUFFIX}"


def make_room(folder: Path, needed_bytes: int) -> None:
    """Remove the entries that were used longest ago."""
    # Another run may be removing or, on Windows, holding the same entries.
    with contextlib.suppress(OSError):
        entries = [(path.stat(), path) for path in folder.glob(f"*{_SUFFIX}")]
        for status, path in sorted(entries, key=lambda pair: -pair[0].st_mtime):
            needed_bytes += status.st_size
            if needed_bytes > LIMIT_BYTES:
                path.unlink()
