"""Anyone's ONNX model of a waveform, wrapped so that it embeds a batch of windows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from earmark.embeddings.spec import TransferSettings
from earmark.errors import EarmarkError, UsageError, first_line
from earmark.inference.model_info import AUDIO, EMBEDDING, INFO_KEY, ModelInfo
from earmark.messages import log
from earmark.onnx_export.convert import OPSET
from earmark.onnx_export.graphs import at_opset, opset_of, prefix_names, sort_nodes

_PREFIX = "backbone/"
# A fixed last axis up to this size holds the bands of a spectrogram, and not samples.
_MOST_BANDS = 1025
_PERCH_OUTPUTS, _PERCH_WINDOW = {"embedding", "spatial_embedding"}, 160_000
_PERCH_RATE, _PERCH_PEAK = 32_000, 0.25
_SCORE_NAMES = re.compile(r"(?i)logit|prob|score|predict|label|class")
_ACTIVATIONS = {"Sigmoid", "Softmax", "LogSoftmax"}
_AFTER_LINEAR = {*_ACTIVATIONS, "Add", "Cast", "Flatten", "Identity", "Reshape", "Squeeze"}


@dataclass(frozen=True)
class OnnxBackbone:
    """A wrapped model, with its sample rate in Hz and its window in samples."""

    graph: bytes
    sample_rate: int
    window: int


def wrap(path: Path, output: str, settings: TransferSettings, window_s: float) -> OnnxBackbone:
    """Make an encoder's graph of an ONNX model.

    Args:
        path: A model of `(samples)`, `(batch, samples)` or `(batch, channels, samples)`.
        output: The tensor that is the embedding, or nothing to have it found. It has the features
            last, and is pooled over anything before them.
        settings: The sample rate and the peak, where the model needs them.
        window_s: The window in seconds, if the model takes any length.

    Returns:
        A graph from `(batch, 1, samples)` to `(batch, features)`, with its rate and window.

    Raises:
        UsageError: The model takes no waveform, or its rate or embedding has to be named.
        EarmarkError: The file is not an ONNX model.
    """
    with _reading(path):
        model = onnx.load(path, "protobuf")
        sort_nodes(model.graph)
        opset_of(model)  # An empty file parses, but has none.
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in stored]
    tensor = inputs[0].type.tensor_type if len(inputs) == 1 else onnx.TypeProto.Tensor()
    sizes = [axis.dim_value for axis in tensor.shape.dim]
    metadata = {entry.key.casefold(): entry.value for entry in model.metadata_props}
    is_waveform = 1 <= len(sizes) <= 3 and max(sizes[:-1], default=0) <= 2
    is_waveform = is_waveform and (INFO_KEY in metadata or not 0 < sizes[-1] <= _MOST_BANDS)
    if tensor.elem_type != TensorProto.FLOAT or not is_waveform:
        raise UsageError(
            f"{path}: a backbone has one float input: a waveform with its samples last, not a "
            "spectrogram. Export the model with its front end."
        )
    sample_rate, peak = settings.sample_rate, settings.peak
    # Perch 2 leaves both to its caller, and its file states neither.
    if sizes[-1] == _PERCH_WINDOW and {one.name for one in model.graph.output} >= _PERCH_OUTPUTS:
        sample_rate, peak = sample_rate or _PERCH_RATE, peak or _PERCH_PEAK
    if INFO_KEY in metadata:
        info = ModelInfo.from_json(metadata[INFO_KEY], str(path))
        sample_rate, sizes[-1] = info.sample_rate, info.window
    elif not sample_rate and metadata.get("sample_rate", "").isdecimal():
        sample_rate = int(metadata["sample_rate"])
    if not sample_rate:
        raise UsageError(f"{path} does not state its sample rate. Add --set sample_rate=...")
    shape = [*(max(size, 1) for size in sizes[:-1]), sizes[-1] or round(window_s * sample_rate)]
    source = inputs[0].name
    output = _embedding(model.graph, source, output, path)
    if output not in [value.name for value in model.graph.output]:
        # The converter keeps only the names of outputs.
        model.graph.output.append(helper.make_empty_tensor_value_info(output))
    with _reading(path):
        model = at_opset(model, OPSET)
    graph = _for_each_window(model, source, output, shape, peak)
    return OnnxBackbone(graph.SerializeToString(), sample_rate, shape[-1])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Parsing, checking and converting share no other base class.
        cause = first_line(error)
        raise EarmarkError(f"{path}: damaged, or not an ONNX model ({cause}).") from error


def _embedding(graph: onnx.GraphProto, source: str, asked: str, path: Path) -> str:
    outputs = [value.name for value in graph.output]
    if asked and any(asked in node.output for node in graph.node):
        return asked
    exact = [name for name in outputs if name.casefold() in ("embedding", "embeddings")]
    named = exact or [name for name in outputs if "embed" in name.casefold()]
    if asked or len(named or outputs) != 1:
        raise UsageError(
            f"Name the embedding, as in {path.name}:NAME. Its outputs: {', '.join(outputs)}."
        )
    return named[0] if named else _before_class_scores(graph, source, outputs[0], path)


def _before_class_scores(graph: onnx.GraphProto, source: str, output: str, path: Path) -> str:
    """The input of the last linear layer if `output` holds class scores, or else `output`."""
    # For each tensor that depends on the audio: its operator, and its first input that does.
    origins = {source: ("", "")}
    for node in graph.node:
        varying = [name for name in node.input if name in origins]
        if varying or any(attribute.HasField("g") for attribute in node.attribute):
            origins |= dict.fromkeys(filter(None, node.output), (node.op_type, [*varying, ""][0]))
    are_scores = bool(_SCORE_NAMES.search(output))
    operator, before = origins.get(output, ("", ""))
    while operator in _AFTER_LINEAR:
        are_scores |= operator in _ACTIVATIONS
        operator, before = origins[before]
    if not are_scores:
        return output
    if operator not in ("Gemm", "MatMul"):
        raise UsageError(
            f"{path}: '{output}' holds class scores, not an embedding. Name a tensor inside the "
            f"model, as in {path.name}:NAME, or use the scores with {path.name}:{output}."
        )
    log.info(f"{path.name} gives class scores. The embedding is their layer's input, '{before}'.")
    return before


def _for_each_window(
    model: onnx.ModelProto, source: str, output: str, shape: list[int], peak: float
) -> onnx.ModelProto:
    """A scan, since many such models take one recording and no batch."""
    inner, node = model.graph, helper.make_node
    prefix_names(inner, _PREFIX)
    integers = {"flat": [-1], "shape": shape, "first": [0], "front": [0, 1]}
    reals = {"zero": 0, "infinity": np.inf, "least": 1e-20, "peak": peak}
    scaling = [
        node("Unsqueeze", ["window", "first"], ["signal"]),
        node("GlobalAveragePool", ["signal"], ["offset"]),
        node("Sub", ["signal", "offset"], ["centred"]),
        node("Abs", ["centred"], ["amplitudes"]),
        node("GlobalMaxPool", ["amplitudes"], ["loudest"]),
        node("Max", ["loudest", "least"], ["divisor"]),
        node("Div", ["centred", "divisor"], ["unit"]),
        node("Mul", ["unit", "peak"], ["scaled"]),
    ]
    steps = [
        *(scaling if peak else []),
        node("Reshape", ["scaled" if peak else "window", "flat"], ["samples"]),
        node("Expand", ["samples", "shape"], [_PREFIX + source]),
        *inner.node,
        node("Cast", [_PREFIX + output], ["found"], to=TensorProto.FLOAT),
        # A model that normalises its input divides by zero on digital silence.
        node("Abs", ["found"], ["sizes"]),
        node("Less", ["sizes", "infinity"], ["is_finite"]),
        node("Where", ["is_finite", "found", "zero"], ["finite"]),
        node("Unsqueeze", ["finite", "front"], ["deep"]),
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
            *(numpy_helper.from_array(np.array(v, np.int64), k) for k, v in integers.items()),
            *(numpy_helper.from_array(np.array(v, np.float32), k) for k, v in reals.items()),
        ],
    )
    return helper.make_model(
        graph,
        opset_imports=model.opset_import,
        functions=model.functions,
        ir_version=max(model.ir_version, 8),
    )
