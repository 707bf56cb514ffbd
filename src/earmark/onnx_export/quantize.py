"""A model file with its large weights stored in eight bits.

Each output channel has its own scale. The weights become floats again when the file is opened, so
no activation is ever rounded: quiet audio loses nothing, and a clip's scores do not depend on what
else is in its batch.
"""

from collections.abc import Container

import numpy as np
import onnx
from onnx import helper, numpy_helper

_MIN_VALUES = 1024  # Smaller tensors stay in float32.


def quantize(content: bytes, only: Container[str] | None = None) -> bytes:
    """Return the ONNX file `content` with symmetric int8 quantisation of its large weights.

    With `only`, tensors of any other name stay as they are.
    """
    model = onnx.load_from_string(content)
    graph, dequantising = model.graph, []
    # The front end's filters are the left side of a product, and so stay as they are.
    channel_axes = {
        name: 1 if node.op_type == "MatMul" else -1 if node.op_type == "LSTM" else 0
        for node in graph.node
        if node.op_type in ("Conv", "Gemm", "MatMul", "LSTM")
        for name in node.input[1:3]
    }
    stored = [tensor for tensor in graph.initializer if only is None or tensor.name in only]
    for tensor in stored:
        is_large = len(tensor.dims) > 1 and np.prod(tensor.dims) >= _MIN_VALUES
        if not is_large or tensor.data_type != onnx.TensorProto.FLOAT or "log_mel" in tensor.name:
            continue
        name, weight = tensor.name, numpy_helper.to_array(tensor)
        kept = channel_axes.get(name, 0)
        others = (weight.ndim - 1,) if kept < 0 else tuple(set(range(weight.ndim)) - {kept})
        scale = np.abs(weight).max(others, keepdims=True).clip(1e-12) / np.float32(127)
        tensor.CopyFrom(
            numpy_helper.from_array(np.rint(weight / scale).astype("i1"), f"{name}/int8")
        )
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}/scale"))
        dequantising += [
            helper.make_node(
                "Cast", [f"{name}/int8"], [f"{name}/float"], to=onnx.TensorProto.FLOAT
            ),
            helper.make_node("Mul", [f"{name}/float", f"{name}/scale"], [name]),
        ]
    nodes = [*dequantising, *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())
