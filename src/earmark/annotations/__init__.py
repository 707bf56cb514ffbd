"""Reading and writing files of timed events, without their audio."""

from earmark.annotations import audacity, dcase, raven
from earmark.annotations.box import Box
from earmark.annotations.read import Annotations, read_annotations

__all__ = ["Annotations", "Box", "audacity", "dcase", "raven", "read_annotations"]
