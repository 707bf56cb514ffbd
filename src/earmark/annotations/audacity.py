"""Writing Audacity label tracks."""

from earmark.datasets.formats.audacity import write

__all__ = ["write"]
