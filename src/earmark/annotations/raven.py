"""Writing Raven selection tables."""

from earmark.datasets.formats.raven import SUFFIX, write

__all__ = ["SUFFIX", "write"]
