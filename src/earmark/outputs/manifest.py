"""The record of what earmark wrote at an output, which tells its files from the user's."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any


class AppendOnlyLog:
    """A JSON Lines file that survives a kill or a full disk in the middle of a line."""

    def __init__(self, path: Path) -> None:
        self.path, self._size = path, 0

    def read(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each whole entry with its offset in bytes. Call this before `append`."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for line in file:
                try:
                    entry = json.loads(line[: line.index(b"\n")])
                except ValueError:
                    return
                yield self._size, entry
                self._size += len(line)

    def entry_at(self, offset: int) -> dict[str, Any]:
        """Read the entry that begins at `offset` bytes."""
        with self.path.open("rb") as file:
            file.seek(offset)
            return dict(json.loads(file.readline()))

    def append(self, entries: Iterable[Mapping[str, Any]]) -> int:
        """Add entries after the last whole one, and return the offset of the first."""
        offset = self._size
        with self.path.open("ab") as file:
            file.truncate(offset)
            self._size += file.write(b"".join(json.dumps(e).encode() + b"\n" for e in entries))
        return offset


class Manifest:
    """The digest of each file that was written in one folder, and the job that wrote it.

    Args:
        folder: Names are stored relative to it, so that it can be moved.
        path: The hidden file that holds the record. With `None`, it lasts as long as this object.
        job: Identifies the current job.
    """

    def __init__(self, folder: Path, path: Path | None, job: str) -> None:
        self._folder, self._job = folder, job
        self._log = AppendOnlyLog(path) if path else None
        self._versions: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
        self._by_recording: dict[str, set[str]] = defaultdict(set)
        for _, entry in self._log.read() if self._log else []:
            self._remember(**entry)

    def digests(self, path: Path, recording: str) -> list[str]:
        """Return what this job last wrote at `path` for `recording`, the newest last."""
        versions = self._versions.get(self._name(path), [])
        return [digest for digest, *author in versions if author == [self._job, recording]]

    def files_of(self, recording: str) -> list[Path]:
        """List the files that any job has written for a recording."""
        return [self._folder / name for name in sorted(self._by_recording.get(recording, ()))]

    def add(self, path: Path, digest: str, recording: str) -> None:
        """Note a file before it is put in place, so that a kill cannot leave it unrecorded."""
        entry = {
            "name": self._name(path),
            "digest": digest,
            "job": self._job,
            "recording": recording,
        }
        if self._log:
            self._log.append([entry])
        self._remember(**entry)

    def _remember(self, name: str, digest: str, job: str, recording: str) -> None:
        # After a kill, either of the last two versions may be the one on the disk.
        self._versions[name] = [*self._versions[name][-1:], (digest, job, recording)]
        self._by_recording[recording].add(name)

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._folder)
