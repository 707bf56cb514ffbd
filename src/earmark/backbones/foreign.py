"""Anyone's ONNX model of a waveform, wrapped so that it embeds a batch of windows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from earmark.errors import EarmarkError, UsageError, first_line
from earmark.inference.contract import AUDIO, EMBEDDING, INFO_KEY, ModelInfo
from earmark.training.export import OPSET
from earmark.training.graphs import add_prefix, at_opset

_PREFIX = "backbone/"
_FEWEST_SAMPLES = 64


@dataclass(frozen=True)
class Foreign:
    graph: bytes
    sample_rate: int
    window: int


def wrap(path: Path, output: str, sample_rate: int, window_s: float) -> Foreign:
    """Its input may be `(samples)`, `(batch, samples)` or `(batch, channels, samples)`. Its output
    has the features last, and is pooled over anything before them."""
    model = _load(path)
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in stored]
    tensor = inputs[0].type.tensor_type if len(inputs) == 1 else onnx.TypeProto.Tensor()
    sizes = [axis.dim_value for axis in tensor.shape.dim]
    is_waveform = 1 <= len(sizes) <= 3 and max(sizes[:-1], default=0) <= 2
    if tensor.elem_type != TensorProto.FLOAT or not is_waveform or 0 < sizes[-1] < _FEWEST_SAMPLES:
        raise UsageError(f"{path}: a backbone has one float input, with the audio's samples last.")
    metadata = {entry.key.casefold(): entry.value for entry in model.metadata_props}
    if INFO_KEY in metadata:
        info = ModelInfo.from_json(metadata[INFO_KEY], str(path))
        sample_rate, sizes[-1] = info.sample_rate, info.window
    elif not sample_rate and metadata.get("sample_rate", "").isdecimal():
        sample_rate = int(metadata["sample_rate"])
    if not sample_rate:
        raise UsageError(f"{path} does not state its sample rate. Add --set sample_rate=...")
    shape = [*(max(size, 1) for size in sizes[:-1]), sizes[-1] or round(window_s * sample_rate)]
    graph = _for_each_window(model, inputs[0].name, _embedding(model, output, path), shape)
    return Foreign(graph.SerializeToString(), sample_rate, shape[-1])


def _load(path: Path) -> onnx.ModelProto:
    try:
        return at_opset(onnx.load(path, "protobuf"), OPSET)
    except Exception as error:  # Parsing, checking and converting share no other base class.
        cause = first_line(error)
        raise EarmarkError(f"{path}: damaged, or not an ONNX model ({cause}).") from error


def _embedding(model: onnx.ModelProto, asked: str, path: Path) -> str:
    outputs = [value.name for value in model.graph.output]
    likely = [name for name in outputs if "embed" in name.casefold()] or outputs
    if asked in outputs or (not asked and len(likely) == 1):
        return asked or likely[0]
    raise UsageError(
        f"Name the embedding, as in {path.name}:{likely[0]}. Its outputs: {', '.join(outputs)}."
    )


def _for_each_window(
    model: onnx.ModelProto, source: str, output: str, shape: list[int]
) -> onnx.ModelProto:
    """A scan, since many such models take one recording and no batch."""
    inner, node = model.graph, helper.make_node
    add_prefix(inner, _PREFIX)
    constants = {"flat": [-1], "shape": shape, "first": [0], "front": [0, 1]}
    steps = [
        node("Reshape", ["window", "flat"], ["samples"]),
        node("Expand", ["samples", "shape"], [_PREFIX + source]),
        *inner.node,
        node("Cast", [_PREFIX + output], ["found"], to=TensorProto.FLOAT),
        node("Unsqueeze", ["found", "front"], ["deep"]),
        node("Flatten", ["deep"], ["frames"], axis=-1),
        node("Transpose", ["frames"], ["columns"]),
        node("Unsqueeze", ["columns", "first"], ["maps"]),
        # The global pools are the same in every opset, unlike the reductions.
        node("GlobalAveragePool", ["maps"], ["mean"]),
        node("GlobalMaxPool", ["maps"], ["highest"]),
        node("Concat", ["mean", "highest"], ["both"], axis=1),
        node("Reshape", ["both", "flat"], ["pooled"]),
    ]

    def floats(name: str, *axes: str | int) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, axes)]

    body = helper.make_graph(steps, "one", floats("window", 1, shape[-1]), floats("pooled", "size"))
    graph = helper.make_graph(
        [node("Scan", [AUDIO], [EMBEDDING], body=body, num_scan_inputs=1)],
        "backbone",
        floats(AUDIO, "batch", 1, shape[-1]),
        floats(EMBEDDING, "batch", "size"),
        [
            *inner.initializer,
            *(numpy_helper.from_array(np.array(v, np.int64), k) for k, v in constants.items()),
        ],
    )
    return helper.make_model(
        graph,
        opset_imports=model.opset_import,
        functions=model.functions,
        ir_version=max(model.ir_version, 8),
    )
