"""Convolutions in 8-bit arithmetic, by ONNX Runtime's static quantisation.

The ranges of the activations are fixed, so a clip's scores do not depend on the rest of its batch.
"""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnxruntime import quantization

from earmark.audio.decode import Samples
from earmark.inference.model_info import AUDIO
from earmark.onnx_export.graphs import fold_constants
from earmark.onnx_export.quantize import quantize

# With fewer inputs, as in a first layer or a depthwise one, floats are faster.
_MIN_CHANNELS = 4
_BETWEEN_CONVOLUTIONS = ("Relu", "Add", "MaxPool")


class _Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, examples: Sequence[Samples]) -> None:
        self._feeds = ({AUDIO: audio} for audio in examples)

    def get_next(self) -> dict[str, Samples] | None:
        return next(self._feeds, None)


def quantize_static(content: bytes, examples: Sequence[Samples]) -> bytes | None:
    """Quantise the 2-D convolutions of a model file, and store its other weights in eight bits.

    Args:
        content: The file.
        examples: Typical inputs `(batch, channels, samples)`, for the ranges of the activations.

    Returns:
        The new file, or `None` if there is no such convolution in floats.
    """
    original, model = onnx.load_from_string(content), fold_constants(content)
    if not (nodes := _nodes_to_quantize(model.graph)):
        return None
    with tempfile.TemporaryDirectory(prefix="earmark-") as scratch:
        path = Path(scratch, "model.onnx")
        disabled = logging.root.manager.disable
        logging.disable(logging.WARNING)  # Its advice is for callers, not for users.
        try:
            quantization.quantize_static(
                model,
                path,
                _Examples(examples),
                per_channel=True,
                reduce_range=True,  # With all 8 bits, sums saturate on processors without VNNI.
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=nodes,
            )
        finally:
            logging.disable(disabled)
        model = onnx.load(path)
    for field in ("opset_import", "metadata_props"):
        model.ClearField(field)
        getattr(model, field).extend(getattr(original, field))
    del model.graph.value_info[:]
    # Folding has also stored the front end's Fourier basis, which must stay exact.
    weights = {tensor.name for tensor in original.graph.initializer}
    return quantize(model.SerializeToString(), only=weights)


def _nodes_to_quantize(graph: onnx.GraphProto) -> list[str]:
    """Name every node, and list the convolutions with the nodes that join them."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    chosen, quantized = [], set[str]()
    for number, node in enumerate(graph.node):
        node.name = f"node{number}"
        dims = shapes.get(node.input[1], []) if node.op_type == "Conv" else []
        is_convolution = len(dims) == 4 and dims[1] >= _MIN_CHANNELS
        if is_convolution or (node.op_type in _BETWEEN_CONVOLUTIONS and quantized >= {*node.input}):
            chosen.append(node.name)
            quantized.update(node.input[:1], node.output)
    return chosen
