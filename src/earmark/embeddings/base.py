"""The built-in encoder, which is taken out of the starter model so that it is stored once."""

import functools
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from earmark.embeddings.step_encoder import FEATURES, LEVELS, StepEncoder
from earmark.files import STARTER_FILE
from earmark.inference.model_info import AUDIO
from earmark.models.base_network import REACH_STEPS

DEPTHS = ("depth2", "depth3", "depth4", "depth5")
"""The names in the starter's graph of the maps of `BaseNetwork`, but for the first."""
OTHER_SOUNDS_FILE = Path(__file__).with_name("other_sounds.npz")
"""The centres of clusters of the pretraining audio, as 8-bit `codes` and each feature's `scale`."""


@functools.cache
def base_encoder() -> StepEncoder:
    """Return the built-in encoder."""
    with np.load(OTHER_SOUNDS_FILE) as stored:
        other_sounds = stored["codes"] * stored["scale"]
    return StepEncoder("base", encoder_graph(), REACH_STEPS, other_sounds)


def encoder_graph() -> bytes:
    """Return the part of the starter that gives the outputs of a `StepEncoder`."""
    model, node = onnx.load(STARTER_FILE), helper.make_node
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.array([0, 0, -1], np.int64), "by_step"))
    for name in DEPTHS:
        source = f"{name}_DequantizeLinear_Output"
        graph.node.append(node("Transpose", [source], [f"{name}/last"], perm=[0, 3, 2, 1]))
        graph.node.append(node("Reshape", [f"{name}/last", "by_step"], [f"{name}/steps"]))
    graph.node.append(node("Concat", [f"{name}/steps" for name in DEPTHS], [FEATURES], axis=2))
    graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", "steps", None])
        for name in (FEATURES, LEVELS)
    )
    return (
        onnx.utils.Extractor(model).extract_model([AUDIO], [FEATURES, LEVELS]).SerializeToString()
    )
