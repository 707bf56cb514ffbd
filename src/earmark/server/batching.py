"""Dynamic batching: short uploads that wait for a thread go through the model together."""

import queue
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path

from earmark.inference.runner import Runner, Task

MAX_BYTES = 1 << 20  # A larger file would hold up the others of its batch.
_MAX_FILES = 6


class Batcher[Result]:
    """Runs `task` on files with `runner`, on the threads of `pool`. No file waits for company."""

    def __init__(self, runner: Runner, task: Task[Result], pool: Executor) -> None:
        self._runner, self._task, self._pool = runner, task, pool
        self._waiting: queue.SimpleQueue[tuple[Path, Future[Result]]] = queue.SimpleQueue()

    def submit(self, path: Path) -> Future[Result]:
        """Queue a file. Its future gives its own result, or raises its own error."""
        self._waiting.put((path, future := Future[Result]()))
        self._pool.submit(self._run_waiting)
        return future

    def _run_waiting(self) -> None:
        batch: dict[Path, Future[Result]] = {}
        # The other threads are left their share.
        share = -(-self._waiting.qsize() // self._runner.threads)
        with suppress(queue.Empty):
            for _ in range(min(share, _MAX_FILES)):
                path, future = self._waiting.get_nowait()
                if future.set_running_or_notify_cancel():
                    batch[path] = future
        results: Sequence[Result | Exception]
        try:
            results = self._runner.run_batch(self._task, list(batch))
        except Exception as error:  # No request may be left waiting.
            results = [error] * len(batch)
        for future, result in zip(batch.values(), results, strict=True):
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
