"""Indexing a folder for search by example, in a background thread."""

from pathlib import Path

from earmark.retrieval.index import Index, open_index
from earmark.retrieval.store import EmbeddingStore
from earmark.server.folder_job import FolderJob


class FolderIndexing(FolderJob):
    """Starts at once to index the `files` of a `folder`, with the rows of a `store`.

    Attributes:
        index: The result, once it is ready.
    """

    def __init__(self, store: EmbeddingStore, folder: Path, files: list[Path]) -> None:
        super().__init__(files)
        self.store = store
        self.index: Index | None = None

        def work() -> None:
            self.index = open_index(store, [folder], files, self._count)

        self._start("Indexing", work)
