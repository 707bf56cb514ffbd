"""The built-in encoder, which is taken out of the starter model so that it is stored once."""

import functools

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from earmark.embeddings.base_network import REACH_STEPS
from earmark.embeddings.step_encoder import FEATURES, LEVELS, StepEncoder
from earmark.inference.classifier import STARTER_FILE
from earmark.inference.model_info import AUDIO

DEPTHS = ("depth2", "depth3", "depth4", "depth5")
"""The names in the starter's graph of the maps of `BaseNetwork`, but for the first."""


def base_convolution(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and biases of the layer of `BaseNetwork` that has this `name`.

    They include the batch norm that follows it.
    """
    stored = _stored_tensors()
    if (weights := stored.get(f"network.{name}.weight")) is not None:
        return weights, stored[f"network.{name}.bias"]
    weights, biases = (stored[f"network.{name}.{part}_quantized"] for part in ("weight", "bias"))
    scales = (stored[f"network.{name}.{part}_scale"] for part in ("weight", "bias_quantized"))
    return weights * next(scales)[:, None, None, None], (biases * next(scales)).astype(np.float32)


@functools.cache
def _stored_tensors() -> dict[str, np.ndarray]:
    tensors = onnx.load(STARTER_FILE).graph.initializer
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


@functools.cache
def base_encoder() -> StepEncoder:
    """Return the built-in encoder."""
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
    encoder = onnx.utils.Extractor(model).extract_model([AUDIO], [FEATURES, LEVELS])
    return StepEncoder("base", encoder.SerializeToString(), REACH_STEPS)
