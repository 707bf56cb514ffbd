"""ONNX graphs on the starter model's convolutions: the search encoder, and a classifier on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from earmark.audio.decode import Samples
from earmark.files import STARTER_FILE
from earmark.inference.model_info import (
    AUDIO,
    EMBEDDING,
    INFO_KEY,
    LOGITS,
    STEP_LOGITS,
    WINDOW_LOGITS,
    ModelInfo,
)
from earmark.retrieval.encoder import DEPTHS, FEATURES, HOP_STEPS, LOUDNESS_EXPONENT
from earmark.retrieval.whitening import Whitening

_LEVELS = "levels"  # The natural log of each step's peak, `(batch, steps, 1)`.


def encoder_file(info: ModelInfo) -> bytes:
    """Return a model without classes, whose output `features` is `(batch, rows, features)`."""
    graph = _Graph()
    features = graph.features()
    none = graph.add("Slice", features, [0], [0], [2])
    return graph.file(info, {FEATURES: (features, 3), LOGITS: (graph.maximum(none), 2)})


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
    graph = _Graph()
    add = graph.add
    scaled = add("Mul", add("Sub", graph.features(), whitening.mean), whitening.scales)
    components = add("MatMul", scaled, whitening.axes)
    whitened = add("Mul", components, whitening.gains)
    own, full, kept = (add("ReduceSumSquare", x, axes=[2]) for x in (whitened, scaled, components))
    squared = add("Add", own, add("Relu", add("Sub", full, kept)))
    directions = add("Div", whitened, add("Sqrt", add("Add", squared, np.float32(1e-12))))
    steps = add("Add", add("MatMul", directions, weights), biases)
    # A window lies between two steps.
    windows = graph.pooled("MaxPool", steps, kernel_shape=[2])
    outputs = {
        LOGITS: (graph.maximum(steps), 2),
        EMBEDDING: (add("ReduceMean", directions, axes=[1], keepdims=0), 2),
        WINDOW_LOGITS: (windows, 3),
        STEP_LOGITS: (steps, 3),
    }
    return graph.file(info, outputs, **seen)


class _Graph:
    """The starter's graph, to which nodes are added."""

    def __init__(self) -> None:
        self._model = onnx.load(STARTER_FILE)
        self._graph = self._model.graph
        own = {output.name for output in self._graph.output}
        for node in self._graph.node:
            for names in (node.input, node.output):
                names[:] = [f"starter/{name}" if name in own else name for name in names]
        del self._graph.output[:]

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output's name. `inputs` are names, or else constants."""
        name, names = f"search/{len(self._graph.node)}", []
        for number, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{name}/{number}")
            if not isinstance(given, str):
                array = np.array(given, np.int64 if isinstance(given, list) else np.float32)
                self._graph.initializer.append(numpy_helper.from_array(array, names[-1]))
        self._graph.node.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def features(self) -> str:
        """The square roots of the activations, averaged by loudness around each row's centre."""
        add = self.add
        maps = (add("Transpose", f"{d}_DequantizeLinear_Output", perm=[0, 3, 2, 1]) for d in DEPTHS)
        roots = add("Sqrt", add("Concat", *[add("Reshape", m, [0, 0, -1]) for m in maps], axis=2))
        weights = add("Exp", add("Mul", _LEVELS, np.float32(LOUDNESS_EXPONENT)))
        total, weight = (
            self.pooled(
                "AveragePool",
                steps,
                kernel_shape=[HOP_STEPS + 1],
                strides=[HOP_STEPS],
                pads=[HOP_STEPS // 2] * 2,
            )
            for steps in (add("Mul", roots, weights), weights)
        )
        return add("Div", total, weight)

    def pooled(self, operator: str, steps: str, **attributes: Any) -> str:
        """Pool `(batch, steps, width)` along the steps."""
        found = self.add(operator, self.add("Transpose", steps, perm=[0, 2, 1]), **attributes)
        return self.add("Transpose", found, perm=[0, 2, 1])

    def maximum(self, steps: str) -> str:
        """The maximum of `(batch, steps, width)` over the steps."""
        return self.add("ReduceMax", steps, axes=[1], keepdims=0)

    def file(
        self, info: ModelInfo, outputs: Mapping[str, tuple[str, int]], **metadata: str
    ) -> bytes:
        """Keep only what `outputs` need. They map each name to its tensor and its rank."""
        for name, (tensor, rank) in outputs.items():
            self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
            shape = ["batch", *[None] * (rank - 1)]
            self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        model = onnx.utils.Extractor(self._model).extract_model([AUDIO], list(outputs))
        helper.set_model_props(model, {INFO_KEY: info.to_json(), **metadata})
        return bytes(model.SerializeToString())
