"""Work on each recording of a folder, in a background thread whose progress the page shows."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from earmark.errors import EarmarkError, first_line
from earmark.messages import log, printable

_MAX_FAILURES_SHOWN = 20


class _StoppedError(Exception):
    pass


class FolderJob:
    """The state of work on the recordings `files`.

    Attributes:
        failures: Why recordings were left out.
        state: Whether it is going on, has come to its end, or was stopped by an error.
    """

    def __init__(self, files: list[Path]) -> None:
        self.files, self.failures = files, list[str]()
        self.state: Literal["running", "finished", "failed"] = "running"
        self._done, self._error, self._stop = 0, "", threading.Event()

    def stop(self) -> None:
        """End the work after its current recording."""
        self._stop.set()

    def progress(self) -> dict[str, Any]:
        """Return how far it has come. Take this before the results that it describes."""
        return {
            "searching": self.state == "running",
            "error": self._error,
            "recordings": [self._done, len(self.files)],
            "failed": len(self.failures),
            "failures": self.failures[:_MAX_FAILURES_SHOWN],
        }

    def _start(self, name: str, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except _StoppedError:
                return
            except Exception as error:  # The page must neither wait nor take it for finished.
                kind = (
                    "" if isinstance(error, EarmarkError | OSError) else f"{type(error).__name__}: "
                )
                self._error = printable(kind + first_line(error))
                log.error(f"{name} has stopped. {self._error}")
            self.state = "failed" if self._error else "finished"

        threading.Thread(target=run, daemon=True).start()

    def _count(self, outcome: object) -> None:
        """Note that a recording is done, or has failed with the error `outcome`."""
        if self._stop.is_set():
            raise _StoppedError
        if isinstance(outcome, EarmarkError):
            self._fail(outcome)
        self._done += 1

    def _fail(self, error: Exception) -> None:
        log.error(error)
        self.failures.append(printable(str(error)))
