"""Public names for reading and writing annotations. The formats are in `datasets/formats/`."""

from earmark.annotations import audacity, dcase, raven
from earmark.annotations.read import Annotations, read_annotations
from earmark.datasets.formats.common.writing import Box

__all__ = ["Annotations", "Box", "audacity", "dcase", "raven", "read_annotations"]
