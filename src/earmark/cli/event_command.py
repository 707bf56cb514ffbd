"""Running the user's command for each live event, without holding up the audio."""

import os
import queue
import signal
import subprocess
import threading
import time
from contextlib import suppress
from typing import Self

from earmark.messages import count, log

MAX_WAITING = 1000  # Further events are skipped while so many wait for the command.
GRACE_S = 3.0  # How long commands may go on once listening has been told to stop.
_POLL_S, _STDERR = 0.05, 2


class EventCommand:
    """Runs a shell `command` for one event after another, on a thread of its own.

    As a context manager, it waits at the end for the events that are left: for all of them, or for
    `GRACE_S` once `stop` is set. A run that lasts longer than `timeout_s` is killed.
    """

    def __init__(self, command: str, timeout_s: float, stop: threading.Event) -> None:
        self._command, self._timeout_s, self._stop = command, timeout_s, stop
        self._waiting: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work)
        self._is_cancelled = threading.Event()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.put(None)
        while self._thread.is_alive() and not self._stop.is_set():
            self._thread.join(_POLL_S)
        self._thread.join(GRACE_S)
        self._is_cancelled.set()
        self._thread.join()

    def submit(self, line: str) -> None:
        """Queue a run that gets `line` on its standard input. This never waits."""
        if self._waiting.qsize() < MAX_WAITING:
            self._waiting.put(line)
        else:
            log.warning(f"--exec is {MAX_WAITING} events behind, so it skips this one: {line}")

    def _work(self) -> None:
        skipped = 0
        while (line := self._waiting.get()) is not None:
            if self._is_cancelled.is_set():
                skipped += 1
                continue
            try:
                failure = self._run(line)
            except OSError as error:
                failure = f"could not start ({error.strerror})"
            if failure:
                log.warning(f"The --exec command {failure}, for: {line}")
        if skipped:
            log.warning(f"Stopped before --exec had run for {count(skipped, 'event')}.")

    def _run(self, line: str) -> str | None:
        """Return what went wrong, if anything."""
        # Its output stays out of the event lines. In a session of its own, it is spared Ctrl-C,
        # and can be killed with its children.
        with subprocess.Popen(
            self._command, shell=True, stdin=subprocess.PIPE, stdout=_STDERR, start_new_session=True
        ) as process:
            deadline = time.monotonic() + self._timeout_s
            unsent: bytes | None = f"{line}\n".encode()
            while time.monotonic() < deadline and not self._is_cancelled.is_set():
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(unsent, _POLL_S)
                    return f"ended with status {process.returncode}" if process.returncode else None
                unsent = None
            if os.name == "posix":
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
        if self._is_cancelled.is_set():
            return "was killed, as listening has stopped"
        return f"was killed after {self._timeout_s:g} s (see --exec-timeout)"
