"""The built-in encoder, which is taken out of the starter model so that it is stored once."""

import functools
from pathlib import Path

import numpy as np

from earmark.embeddings.starter_graph import StarterGraph
from earmark.embeddings.step_encoder import StepEncoder
from earmark.models.builtin_constants import DEPTHS, FEATURES, LEVELS, RECEPTIVE_RADIUS_STEPS

OTHER_SOUNDS_FILE = Path(__file__).with_name("other_sounds.npz")
"""The centres of clusters of the pretraining audio, as 8-bit `codes` and each feature's `scale`."""


@functools.cache
def builtin_encoder() -> StepEncoder:
    """Return the built-in encoder."""
    with np.load(OTHER_SOUNDS_FILE) as stored:
        other_sounds = stored["codes"] * stored["scale"]
    return StepEncoder("base", encoder_graph(), RECEPTIVE_RADIUS_STEPS, other_sounds)


def encoder_graph() -> bytes:
    """Return the part of the starter that gives the outputs of a `StepEncoder`."""
    graph = StarterGraph()
    return graph.file({FEATURES: (graph.activations(DEPTHS), 3), LEVELS: (LEVELS, 3)}, {})
