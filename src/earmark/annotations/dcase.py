"""Writing DCASE event lists."""

from earmark.datasets.formats.dcase import file_names, write

__all__ = ["file_names", "write"]
