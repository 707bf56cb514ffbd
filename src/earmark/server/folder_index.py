"""Indexing a folder for search by example, in a background thread."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from earmark.errors import EarmarkError
from earmark.messages import log, printable
from earmark.retrieval.index import Index, open_index
from earmark.retrieval.store import EmbeddingStore, Entry
from earmark.server.folder_search import MAX_FAILURES_SHOWN, cause_of


class _StoppedError(Exception):
    pass


class FolderIndex:
    """Starts at once to index the `files` of a `folder`, with the rows of a `store`.

    Attributes:
        index: The result, once it is ready.
        failures: Why recordings were left out.
    """

    def __init__(self, store: EmbeddingStore, folder: Path, files: Sequence[Path]) -> None:
        self.store, self._folder, self._files = store, folder, files
        self.index: Index | None = None
        self.failures, self._done, self._error = list[str](), 0, ""
        self._stop = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        """End the work after its current recording."""
        self._stop.set()

    def progress(self) -> dict[str, Any]:
        """Return how far it has come, in the form of `Review.progress`."""
        return {
            "searching": self.index is None and not self._error,
            "error": self._error,
            "recordings": [self._done, len(self._files)],
            "failed": len(self.failures),
            "failures": self.failures[:MAX_FAILURES_SHOWN],
        }

    def _run(self) -> None:
        try:
            self.index = open_index(self.store, [self._folder], self._files, self._note)
        except _StoppedError:
            return
        except Exception as error:  # Otherwise the page would wait for ever.
            self._error = cause_of(error)
            log.error(f"Indexing has stopped. {self._error}")

    def _note(self, outcome: Entry | EarmarkError) -> None:
        if self._stop.is_set():
            raise _StoppedError
        self._done += 1
        if isinstance(outcome, EarmarkError):
            self.failures.append(printable(str(outcome)))
