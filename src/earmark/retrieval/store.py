"""The embeddings of recordings, stored once for each encoder and file."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from earmark.audio.clock import start_time
from earmark.audio.decode import Recording
from earmark.audio.editor_time import EditorTime
from earmark.errors import EarmarkError, needs_extra
from earmark.files import cache_folder
from earmark.inference.detector import Event
from earmark.inference.readouts import Readout
from earmark.inference.recording_events import RecordingEvents
from earmark.inference.session import ModelSession
from earmark.retrieval.encoder import Encoder, key_of
from earmark.retrieval.rows import RowFile, Rows, write_rows

SUFFIX = ".rows"


class StoredRecording(NamedTuple):
    """What is known of one stored recording. All fields are JSON values."""

    path: str
    """Absolute."""
    stamp: list[int]
    """Its size and modification time, from before it was read."""
    rows: int
    duration_s: float
    sample_rate: int
    began: str | None
    editor_time: list[Any]

    def with_events(self, name: str, events: list[Event]) -> RecordingEvents:
        """Return what an output needs of the recording, under the path `name`."""
        began = datetime.fromisoformat(self.began) if self.began else None
        editor_time = EditorTime(*self.editor_time)
        return RecordingEvents(name, self.duration_s, self.sample_rate, began, events, editor_time)


class EmbeddingStore:
    """One file in the cache folder for each recording, which is replaced when that changes.

    Args:
        encoder: Gives the rows.
        channel: The channel to use, counted from 1, or `None` for the mix.
    """

    def __init__(self, encoder: Encoder, channel: int | None) -> None:
        self.encoder, self.channel = encoder, channel
        with needs_extra("search"):
            self.folder = cache_folder() / "search" / key_of((encoder.digest, channel))

    def file_of(self, path: str) -> Path:
        """Return where the rows of the recording with this absolute `path` are kept."""
        key = key_of(path)
        return self.folder / key[:2] / f"{key}{SUFFIX}"

    def entry(self, path: str, stamp: list[int]) -> StoredRecording | None:
        """Return the entry of a recording, unless it is missing, damaged or out of date."""
        with suppress(OSError, ValueError, TypeError):
            entry = StoredRecording(*json.loads(RowFile(self.file_of(path)).footer))
            return entry if entry.stamp == stamp else None
        return None

    def add(self, stamps: Mapping[str, list[int]]) -> Iterator[StoredRecording | EarmarkError]:
        """Encode and store the recordings whose paths are the keys of `stamps`, in order."""
        if stamps:
            task = _StoreTask(self, stamps, self.encoder.readout, self.channel)
            yield from self.encoder.runner.run_files(task, list(map(Path, stamps)))


@dataclass(frozen=True)
class _StoreTask:
    store: EmbeddingStore
    stamps: Mapping[str, list[int]]
    readout: Readout[Rows]
    channel: int | None

    def __call__(
        self, session: ModelSession, recording: Recording, parts: Iterator[Rows]
    ) -> StoredRecording:
        path, sizes = recording.name, []
        began = start_time(Path(path))

        def counted() -> Iterator[Rows]:
            for part in parts:
                sizes.append(len(part))
                yield part

        def entry() -> StoredRecording:
            facts = sum(sizes), recording.duration_s, recording.sample_rate
            times = (
                began.isoformat() if began else None,
                json.loads(json.dumps(astuple(recording.editor_time))),
            )
            return StoredRecording(path, self.stamps[path], *facts, *times)

        write_rows(self.store.file_of(path), counted(), lambda: json.dumps(entry()).encode())
        return entry()
