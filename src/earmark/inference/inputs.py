"""What a caller may give as audio: files, folders, or samples in memory."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from numpy.typing import ArrayLike

from earmark.audio.arrays import array_recording
from earmark.audio.decode import Recording, open_recording
from earmark.audio.find import audio_files
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike

Audio = PathLike | ArrayLike
Paths = PathLike | Iterable[PathLike | EarmarkError]


def open_audio(
    audio: Audio, sample_rate: int | None, channel: int | None
) -> AbstractContextManager[Recording]:
    """Open a file, or wrap samples, which need their `sample_rate` in Hz."""
    if isinstance(audio, str | os.PathLike):
        if sample_rate is not None:
            raise UsageError("A file states its own sample rate. Leave sample_rate out.")
        return open_recording(Path(audio))
    if sample_rate is None:
        raise UsageError("Samples need their rate, such as sample_rate=48000.")
    return nullcontext(array_recording(audio, sample_rate, picks_channel=bool(channel)))


def list_files(paths: Paths) -> list[Path | EarmarkError]:
    """Replace each folder by its audio files, or by an error if it has none."""
    files: list[Path | EarmarkError] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        before = len(files)
        if isinstance(path, EarmarkError):
            files.append(path)
            continue
        unlisted: list[OSError] = []
        files += audio_files(Path(path), unlisted.append) if os.path.isdir(path) else [Path(path)]
        files += [EarmarkError(f"{error.filename}: {error.strerror}.") for error in unlisted]
        if len(files) == before:
            files.append(EarmarkError(f"{path}: holds no audio files."))
    return files
