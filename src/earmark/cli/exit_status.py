"""How the program's errors become exit statuses."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn, Protocol

from earmark.errors import EarmarkError, UsageError
from earmark.messages import log

INTERRUPTED = 130


class _Outcome(Protocol):
    @property
    def failures(self) -> Sequence[EarmarkError]: ...


def exit_with_summary(outcome: _Outcome) -> NoReturn:
    """Log `outcome` after the results that were printed, and exit with 1 if any file failed."""
    sys.stdout.flush()
    log.info(outcome)
    sys.exit(int(bool(outcome.failures)))


@contextmanager
def exit_statuses(owns_process: bool) -> Iterator[None]:
    """Run a command with UTF-8 output, and exit with 1 for a bad input or 2 for a wrong request.

    If it `owns_process`, an interruption ends the process at once.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        yield
    except SystemExit as stop:
        if stop.code == INTERRUPTED and owns_process:
            # Python would wait for every thread to finish its file, which may be a week long.
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(INTERRUPTED)
        raise
    except EarmarkError as error:
        log.error(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        log.error(f"{error.filename or 'Writing failed'}: {error.strerror or error}.")
        sys.exit(1)
