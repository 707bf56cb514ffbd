"""ONNX graphs on the starter model's convolutions: the search encoder, and a classifier on it."""

from collections.abc import Mapping
from typing import Any

from earmark.audio.decode import Samples
from earmark.embeddings.starter_graph import StarterGraph
from earmark.inference.model_info import (
    EMBEDDING,
    INFO_KEY,
    LOGITS,
    STEP_LOGITS,
    WINDOW_LOGITS,
    ModelInfo,
)
from earmark.models.builtin_constants import (
    FEATURES,
    FUTURE_S,
    HOP_LENGTH,
    LEVELS,
    LOUDNESS_EXPONENT,
    PAST_S,
    RATE,
)
from earmark.retrieval.encoder import HOP_STEPS, SEARCH_DEPTHS
from earmark.retrieval.whitening import Whitening

# In the starter's graph: the spectrogram, and the nearby peak that the gain control divides it by.
_LOG_MEL, _PEAKS = "/front_end/log_mel/Log_output_0", "/front_end/MaxPool_output_0"
_LEAST_CREST = 4.2  # That peak counts as at least 36 dB over the mean level, as a natural log.


def encoder_file(info: ModelInfo) -> bytes:
    """Return a model without classes, whose output `features` is `(batch, rows, features)`."""
    graph = StarterGraph()
    features = _features(graph)
    none = graph.add("Slice", features, [0], [0], [2])
    logits = graph.add("ReduceMax", none, axes=[1], keepdims=0)
    return graph.file({FEATURES: (features, 3), LOGITS: (logits, 2)}, {INFO_KEY: info.to_json()})


def classifier_file(
    info: ModelInfo,
    whitening: Whitening,
    weights: Samples,
    biases: Samples,
    seen: Mapping[str, str],
) -> bytes:
    """Return an ordinary model file that scores the directions of whitened features.

    Args:
        info: Its metadata.
        whitening: That of the recordings which were searched.
        weights: `(components, classes)`.
        biases: `(classes,)`.
        seen: Further metadata, which describes the examples' audio.
    """
    graph = StarterGraph()
    add = graph.add
    projection = whitening.scales[:, None] * whitening.axes @ whitening.gains
    whitened = add("MatMul", add("Sub", _features(graph), whitening.mean), projection)
    directions = add("Div", whitened, add("Add", add("ReduceL2", whitened, axes=[2]), 1e-6))
    steps = add("Add", add("MatMul", directions, weights), biases)
    # A window lies between two steps.
    windows = _pooled(graph, "MaxPool", steps, kernel_shape=[2])
    outputs = {
        LOGITS: (add("ReduceMax", steps, axes=[1], keepdims=0), 2),
        EMBEDDING: (add("ReduceMean", directions, axes=[1], keepdims=0), 2),
        WINDOW_LOGITS: (windows, 3),
        STEP_LOGITS: (steps, 3),
    }
    return graph.file(outputs, {INFO_KEY: info.to_json(), **seen})


def _features(graph: StarterGraph) -> str:
    """The square roots of the activations, averaged by loudness around each row's centre."""
    _limit_gain(graph)
    add = graph.add
    roots = add("Sqrt", graph.activations(SEARCH_DEPTHS))
    weights = add("Exp", add("Mul", LEVELS, LOUDNESS_EXPONENT))
    rows = {"kernel_shape": [HOP_STEPS + 1], "strides": [HOP_STEPS], "pads": [HOP_STEPS // 2] * 2}
    total = _pooled(graph, "AveragePool", add("Mul", roots, weights), **rows)
    return add("Div", total, _pooled(graph, "AveragePool", weights, **rows))


def _limit_gain(graph: StarterGraph) -> None:
    """Keep the gain control from raising the background, so it is alike around all faint calls."""
    frames = [round(seconds * RATE / HOP_LENGTH) for seconds in (PAST_S, FUTURE_S)]
    level = graph.add("ReduceMean", _LOG_MEL, axes=[2], keepdims=0)
    background = graph.add("AveragePool", level, kernel_shape=[sum(frames) + 1], pads=frames)
    lowest = graph.add("Add", background, _LEAST_CREST)
    graph.add("Max", graph.detach(_PEAKS), lowest, output=_PEAKS)


def _pooled(graph: StarterGraph, operator: str, steps: str, **attributes: Any) -> str:
    """Pool `(batch, steps, width)` along the steps."""
    pooled = graph.add(operator, graph.add("Transpose", steps, perm=[0, 2, 1]), **attributes)
    return graph.add("Transpose", pooled, perm=[0, 2, 1])
