"""Time-stamped annotations: one module for each format, which reads and writes it."""

from earmark.annotations.box import Annotations, Box
from earmark.annotations.recognise import read_annotations

__all__ = ["Annotations", "Box", "read_annotations"]
