"""Time-stamped annotations: the public names of `earmark.datasets.formats`."""

from earmark.annotations import audacity, dcase, raven
from earmark.datasets.formats.box import Annotations, Box
from earmark.datasets.formats.recognise import read_annotations

__all__ = ["Annotations", "Box", "audacity", "dcase", "raven", "read_annotations"]
