"""The one way in which a command or the server puts a file where the user can see it."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TextIO

from earmark.errors import UsageError, WriteError, first_line
from earmark.files import TEXT, PathLike, file_digest
from earmark.outputs.manifest import Manifest

MARK = ".earmark"
"""Part of the name of every file that earmark names itself."""
_REMOVAL_ATTEMPTS = 100  # Bounded, as Windows cannot delete a file that is open.


class OutputConflict(UsageError):
    """An output would replace an input, or content that the job did not write."""


@dataclass(frozen=True)
class StagedFile:
    """New content that waits at `scratch` to become `target`."""

    target: Path
    scratch: Path | None
    """`None` removes the target."""


def staged_in(folder: Path, target: Path) -> StagedFile:
    """Name a scratch file for a `target` under a claimed `folder`. Any worker may write it."""
    return StagedFile(target, folder / f"{MARK}.partial" / secrets.token_hex(8))


def hidden_beside(path: Path, kind: str) -> Path:
    """Return the path of a hidden file that belongs to the output file `path`."""
    return path.with_name(f".{path.name}{MARK}.{kind}")


@contextmanager
def writing_to(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """Turn a failure of the disk, or one of `errors`, into a `WriteError` that names `path`."""
    caught: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except caught as error:
        cause = getattr(error, "strerror", None) or first_line(error).rstrip(".")
        raise WriteError(f"{path}: cannot be written ({cause}).") from error


class OutputOwner:
    """Claims, locks and replaces the outputs of one job. Use it as a context manager.

    It never replaces an input. Without `overwrite`, it also never replaces content that the job
    did not write, or that has changed since. A file is replaced whole, only once its new content is
    on the disk, and keeps its mode. A symbolic link stays, and its target is replaced.

    Args:
        inputs: The files that the job reads.
        overwrite: Whether other content may be replaced.
    """

    def __init__(self, inputs: Iterable[PathLike] = (), overwrite: bool = False) -> None:
        self.overwrite, self._cleanup = overwrite, ExitStack()
        self._inputs: list[PathLike] = list(inputs)
        self._input_ids: set[tuple[int, int]] = set()
        self._manifests: dict[Path, Manifest] = {}
        self._is_folder: dict[str, bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        """Release the locks, and remove scratch files and folders that stayed empty."""
        self._cleanup.close()

    def protect(self, inputs: Iterable[PathLike]) -> None:
        """Add inputs that were not known at first."""
        self._inputs += inputs

    def claim_file(self, path: Path, job: object = None, content: bytes | None = None) -> None:
        """Lock a file, and fail now if it could not be replaced later.

        Args:
            path: The output.
            job: Anything whose `repr` identifies a job that may be run again. What it writes is
                then recorded in a hidden file, so that the next run may replace it.
            content: The file as the job has read it, if the job edits it. See `allow_replacing`.

        Raises:
            OutputConflict: If the path is taken, or another process is writing it.
        """
        self._claim(path, is_folder=False)
        real = path.resolve()
        self._lock(path, hidden_beside(real, "lock"))
        record = hidden_beside(real, "manifest") if job else None
        self._manifests[path] = Manifest(path.parent, record, _job_id(job))
        if content is not None:
            self.allow_replacing(path, content)
        self.check(path)

    def claim_folder(self, folder: Path, job: object) -> None:
        """Lock a folder, whose files are then checked one by one. See `claim_file`."""
        if folder.exists() and not folder.is_dir():
            raise OutputConflict(f"{folder} is a file. Give a folder.")
        self._claim(folder, is_folder=True)
        if same := [path for path in self._manifests if path.resolve() == folder.resolve()]:
            self._manifests[folder] = self._manifests[same[0]]
            return
        self._lock(folder, folder / f"{MARK}.lock")
        self._manifests[folder] = Manifest(folder, folder / f"{MARK}.manifest", _job_id(job))
        scratch = folder / f"{MARK}.partial"
        with writing_to(folder):
            scratch.mkdir(exist_ok=True)
        self._cleanup.callback(_remove_scratch, scratch)

    def allow_replacing(self, path: Path, content: bytes) -> None:
        """Allow a claimed file to be replaced for as long as it holds `content`."""
        self._manifest_of(path).add(path, hashlib.sha256(content).hexdigest(), "")

    def forget(self, folder: Path) -> None:
        """Forget what was written in a claimed folder, so that it counts as the user's."""
        (folder / f"{MARK}.manifest").unlink(missing_ok=True)

    def files_of(self, folder: Path, recording: str) -> list[Path]:
        """List what any job has written for `recording` in a claimed folder."""
        return self._manifests[folder].files_of(recording)

    def check(self, path: Path, recording: str = "") -> None:
        """Raise `OutputConflict` unless a claimed file, or one in a claimed folder, may go."""
        if not path.exists():
            return
        if _file_id(path) in self._current_input_ids():
            raise OutputConflict(f"{path} is an input of this command. Choose another place.")
        if not path.is_file():
            raise OutputConflict(f"{path} exists, and is not a regular file. Choose another place.")
        written = self._manifest_of(path).digests(path, recording)
        if not (self.overwrite or (written and file_digest(path) in written)):
            cause = "has changed since it was written" if written else "already exists"
            raise OutputConflict(f"{path} {cause}. Choose another place, or add --overwrite.")

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """Yield a scratch path that becomes the claimed file if the block ends without an error."""
        scratch = hidden_beside(path.resolve(), "partial")
        try:
            with writing_to(path):
                scratch.touch(0o600 if path.exists() else 0o666)
                yield scratch
            self.commit([StagedFile(path, scratch)])
        finally:
            scratch.unlink(missing_ok=True)

    @contextmanager
    def replacing_text(self, path: Path) -> Iterator[TextIO]:
        """Like `replacing`, and opens the scratch file for UTF-8 text."""
        with self.replacing(path) as scratch, scratch.open("w", **TEXT) as file:
            yield file

    def commit(
        self, staged: Sequence[StagedFile], recording: str = "", last_is_marker: bool = False
    ) -> None:
        """Put files in place: all of them or, on a conflict, none.

        Args:
            staged: The new files, and those to remove.
            recording: The recording that they are about, if any.
            last_is_marker: Whether the last file shows that the others belong together. Its old
                version is then removed before any other file changes.

        Raises:
            OutputConflict: If a target may not be replaced.
            WriteError: If the disk fails.
        """
        with ExitStack() as scratches:
            for scratch in filter(None, (file.scratch for file in staged)):
                scratches.callback(scratch.unlink, missing_ok=True)
            changes = [file for file in staged if self._prepare(file, recording)]
            if last_is_marker and staged[-1] in changes:
                staged[-1].target.resolve().unlink(missing_ok=True)
            for file in changes:
                with writing_to(file.target):
                    _put_in_place(file)

    def _prepare(self, file: StagedFile, recording: str) -> bool:
        """Check and record one file. Returns whether its target has to change."""
        target, scratch, manifest = file.target, file.scratch, self._manifest_of(file.target)
        if scratch is None:
            self.check(target, recording)
            return True
        digest = file_digest(scratch)
        if target.is_file():
            # If the result is the same as last time, the user's corrections to it still hold.
            if manifest.digests(target, recording)[-1:] == [digest] and not self.overwrite:
                return False
            if file_digest(target) == digest:
                manifest.add(target, digest, recording)
                return False
        with writing_to(target):
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
        self.check(target, recording)
        with writing_to(target):
            manifest.add(target, digest, recording)
        return True

    def _claim(self, path: Path, is_folder: bool) -> None:
        real = os.path.normcase(path.resolve())
        if real in self._is_folder and not (is_folder and self._is_folder[real]):
            raise OutputConflict(f"{path} is named for two outputs. Give each its own.")
        self._is_folder[real] = is_folder

    def _lock(self, output: Path, path: Path) -> None:
        from filelock import FileLock, Timeout

        for folder in reversed([folder for folder in path.parents if not folder.exists()]):
            self._cleanup.callback(_remove_quietly, folder.rmdir)
        lock = FileLock(path, blocking=False, thread_local=False)
        with writing_to(output):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise OutputConflict(
                    f"Another earmark is writing {output}. Wait for it, or choose another place."
                ) from None
        self._cleanup.callback(lock.release)
        self._cleanup.callback(_remove_quietly, path.unlink)

    def _manifest_of(self, path: Path) -> Manifest:
        return next(self._manifests[one] for one in (path, *path.parents) if one in self._manifests)

    def _current_input_ids(self) -> set[tuple[int, int]]:
        """Found only once an output exists, as there may be a million inputs."""
        while self._inputs:
            with suppress(OSError):
                self._input_ids.add(_file_id(self._inputs.pop()))
        return self._input_ids


def _put_in_place(file: StagedFile) -> None:
    if file.scratch is None:
        file.target.unlink(missing_ok=True)
        return
    real = file.target.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    if real.parent.stat().st_dev == file.scratch.stat().st_dev:
        file.scratch.replace(real)
    else:  # A link has led to another disk.
        Path(shutil.copy(file.scratch, hidden_beside(real, "partial"))).replace(real)


def _file_id(path: PathLike) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _job_id(job: object) -> str:
    return hashlib.sha256(repr(job).encode(errors="replace")).hexdigest()[:16]


def _remove_quietly(remove: Any) -> None:
    with suppress(OSError):
        remove()


def _remove_scratch(folder: Path) -> None:
    """Delete `folder`, again if a thread that outlives a failed job adds a file meanwhile."""
    for _ in range(_REMOVAL_ATTEMPTS):
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
