"""Which files under a folder are audio."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

_SUFFIXES = """3gp aac ac3 aif aifc aiff amr ape au avi bwf caf flac m4a m4b m4v mka mkv mov mp2 mp3
mp4 mpeg mpg mts oga ogg ogv opus rf64 snd w64 wav wave webm wma wmv wv"""
AUDIO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def is_audio(path: Path) -> bool:
    """Return whether `path` has the suffix of an audio or video file."""
    return path.suffix.lower() in AUDIO_SUFFIXES


def _raise(error: OSError) -> None:
    raise error


def visible_files(
    folder: Path, on_error: Callable[[OSError], None] = _raise, _above: frozenset[str] = frozenset()
) -> Iterator[Path]:
    """Yield every file that is not hidden, in a fixed order.

    Links are followed, but not in circles. `on_error` is told of a folder that cannot be listed.
    """
    real = os.path.realpath(folder)
    if real in _above:
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        on_error(error)
        return
    for entry in entries:
        if entry.name.startswith((".", "~$")) or entry.name in _SYSTEM_FOLDERS:
            continue
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
            yield from visible_files(folder / entry.name, on_error, _above | {real})
        else:
            yield folder / entry.name


def audio_files(folder: Path, on_error: Callable[[OSError], None] = _raise) -> list[Path]:
    """List the audio among the `visible_files` of a folder."""
    return [path for path in visible_files(folder, on_error) if is_audio(path)]
