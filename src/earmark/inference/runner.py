"""The one path from recordings to a model's results: decode, resample, cut, batch and run."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

from earmark.audio.bandwidth import upsampled_from_hz
from earmark.audio.convert import pick_channel
from earmark.audio.decode import Recording, open_recording
from earmark.errors import EarmarkError, file_failure
from earmark.inference.chunks import Chunk, WindowSpec, resampled_chunks
from earmark.inference.readouts import Readout, read_chunks
from earmark.inference.session import ModelSession
from earmark.parallel import Threads, Workers, ordered_map

# A batch of files holds at most so many of them, bytes on disk, and samples for the model.
_BATCH_FILES, _BATCH_BYTES, _BATCH_SAMPLES = 32, 1 << 21, 1 << 19
# Batches are kept small enough for each thread to get this many, so that all finish together.
_BATCHES_PER_THREAD = 8


class Task[Result](Protocol):
    """What to make of one recording. It must be picklable to run on a cluster."""

    @property
    def readout(self) -> Readout[Any]:
        """What to read from the model for each chunk."""

    @property
    def channel(self) -> int | None:
        """The channel to use, counted from 1, or `None` for all."""

    def __call__(self, session: ModelSession, recording: Recording, parts: Iterator[Any]) -> Result:
        """Reduce the readout's results. The recording's duration is known once they have ended."""


class Runner:
    """Runs tasks on recordings. Safe to share between threads.

    Args:
        session: The model.
        threads: How many files, or chunks of a lone file, are worked on at once.
        allow_narrow_band: Whether to accept audio that lacks the band of some class.
    """

    def __init__(self, session: ModelSession, threads: int, allow_narrow_band: bool) -> None:
        self.session, self.threads, self._allow_narrow_band = session, threads, allow_narrow_band

    def run[Result](
        self, task: Task[Result], recording: Recording, parallel: bool = True
    ) -> Result:
        """Run a task on one recording, on all threads if `parallel`."""
        parts = self.parts(task.readout, recording, task.channel, parallel)
        return task(self.session, recording, parts)

    def parts[Part](
        self, readout: Readout[Part], recording: Recording, channel: int | None, parallel: bool
    ) -> Iterator[Part]:
        """Yield the readout's result for each chunk of a recording, in constant memory."""
        chunks = self.chunks(recording, channel, readout.window_spec(self.session))
        first, session = next(chunks), self.session
        chunks = chain([first], chunks)
        if parallel and first.is_last:
            session = session.with_threads(self.threads)
        read = functools.partial(_read_one, session, readout)
        if parallel and self.threads > 1 and not first.is_last:
            yield from ordered_map(read, chunks, self.threads, ahead=1)
        else:
            yield from map(read, chunks)

    def run_files[Result](
        self,
        task: Task[Result],
        files: Sequence[Path | EarmarkError],
        workers: Workers | None = None,
    ) -> Iterator[Result | EarmarkError]:
        """Run a task on each file. The windows of short files go through the model together.

        Args:
            task: What to make of each file.
            files: An error among them is passed through in its place.
            workers: A cluster, or `None` for this machine's threads.

        Yields:
            Each file's result, or its error, in order.
        """
        # A cluster's workers have a current folder of their own.
        base = Path() if workers is None else Path.cwd()
        is_lone = len(files) == 1 and workers is None
        most = min(_BATCH_FILES, len(files) // (_BATCHES_PER_THREAD * self.threads))
        shared, pool = (self, task, base, is_lone), workers or Threads(self.threads)
        return chain.from_iterable(pool.map(_run_batch, shared, _batches(files, most)))

    def run_batch[Result](
        self, task: Task[Result], files: Sequence[Path]
    ) -> list[Result | EarmarkError]:
        """Like `run_files`, for a few short files, as one batch on the calling thread."""
        return _run_batch((self, task, Path(), False), [*files])

    def check_band(self, name: str, top_hz: float) -> None:
        """Raise `EarmarkError` if audio ends at `top_hz`, and some class lies above that."""
        needed_hz = self.session.info.needed_hz
        if top_hz < needed_hz and not self._allow_narrow_band:
            raise EarmarkError(
                f"{name}: holds nothing above {top_hz:g} Hz, and the model listens for "
                f"sounds at {needed_hz:.0f} Hz. Use --allow-narrow-band to go on anyway."
            )

    def check_content(self, name: str, chunk: Chunk) -> Chunk:
        """Apply `check_band` to the measured band of a first chunk, as it may be upsampled."""
        if chunk.start == 0:
            samples, info = chunk.samples[: chunk.unpadded], self.session.info
            if top_hz := upsampled_from_hz(samples, info.sample_rate, info.needed_hz):
                self.check_band(name, top_hz)
        return chunk

    def chunks(
        self, recording: Recording, channel: int | None, spec: WindowSpec
    ) -> Iterator[Chunk]:
        """Yield the chunks of a recording at the model's rate, once its band is checked."""
        info = self.session.info
        stored_rate = recording.sample_rate // recording.editor_time.time_expansion
        if info.format_version == 1 and info.sample_rate <= stored_rate:
            # Such a model has learned time-expanded files as they are stored, slowed down.
            editor_time = replace(recording.editor_time, time_expansion=1)
            recording.sample_rate, recording.editor_time = stored_rate, editor_time
        self.check_band(recording.name, recording.sample_rate / 2)
        blocks = pick_channel(recording.blocks(), recording, channel)
        chunks = resampled_chunks(blocks, recording.sample_rate, info.sample_rate, spec)
        return (self.check_content(recording.name, chunk) for chunk in chunks)


def _read_one[Part](session: ModelSession, readout: Readout[Part], chunk: Chunk) -> Part:
    return read_chunks(session, readout, [chunk])[0]


def _batches(
    files: Iterable[Path | EarmarkError], most: int
) -> Iterator[list[Path | EarmarkError]]:
    batch, batch_bytes = list[Path | EarmarkError](), 0
    for file in files:
        size = 0
        with suppress(OSError, ValueError):  # Opening the file reports the cause.
            size = os.path.getsize(file) if isinstance(file, Path) else 0
        if batch and (len(batch) >= most or batch_bytes + size > _BATCH_BYTES):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(file)
        batch_bytes += size
    if batch:
        yield batch


def _run_batch[Result](
    shared: tuple[Runner, Task[Result], Path, bool], files: list[Path | EarmarkError]
) -> list[Result | EarmarkError]:
    runner, task, base, is_lone = shared
    session, readout = runner.session, task.readout
    spec = readout.window_spec(session)
    results: dict[int, Result | EarmarkError] = {}
    waiting: dict[int, tuple[Recording, Chunk]] = {}

    def run_waiting() -> None:
        parts: list[Any] = [None] * len(waiting)
        with suppress(EarmarkError):  # Each file is then run by itself, to find the one at fault.
            parts = read_chunks(session, readout, [chunk for _, chunk in waiting.values()])
        for (index, (recording, chunk)), part in zip(waiting.items(), parts, strict=True):
            try:
                part = _read_one(session, readout, chunk) if part is None else part
                results[index] = task(session, recording, iter([part]))
            except Exception as error:
                results[index] = file_failure(files[index], error)
        waiting.clear()

    for index, file in enumerate(files):
        if isinstance(file, EarmarkError):
            results[index] = file
            continue
        try:
            with open_recording(base / file) as recording:
                recording.name = str(file)
                if len(files) == 1:
                    return [runner.run(task, recording, parallel=is_lone)]
                chunks = runner.chunks(recording, task.channel, spec)
                if (first := next(chunks)).is_last:
                    waiting[index] = recording, first
                else:
                    parts = (_read_one(session, readout, one) for one in chain([first], chunks))
                    results[index] = task(session, recording, parts)
        except Exception as error:
            results[index] = file_failure(file, error)
        if sum(chunk.samples.size for _, chunk in waiting.values()) >= _BATCH_SAMPLES:
            run_waiting()
    run_waiting()
    return [results[index] for index in range(len(files))]
