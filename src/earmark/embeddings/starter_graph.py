"""Building ONNX models on the starter's graph, which holds the only copy of the base encoder."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from earmark.files import STARTER_FILE
from earmark.inference.model_info import AUDIO
from earmark.onnx_export.graphs import sort_nodes


class StarterGraph:
    """The starter's graph without its outputs, to which nodes are added."""

    def __init__(self) -> None:
        self._model = onnx.load(STARTER_FILE)
        self._graph = self._model.graph
        for output in self._graph.output:
            self.detach(output.name)
        del self._graph.output[:]

    def add(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its `output`, which is by default a new one.

        Each of `inputs` is a tensor's name, a list of integers, or else a constant of floats.
        """
        output, names = output or f"added/{len(self._graph.node)}", []
        for number, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{output}/{number}")
            if not isinstance(given, str):
                array = np.array(given, np.int64 if isinstance(given, list) else np.float32)
                self._graph.initializer.append(numpy_helper.from_array(array, names[-1]))
        self._graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def detach(self, tensor: str) -> str:
        """Give `tensor` a new name, and return that. What reads it takes whatever gets the old."""
        (node,) = (node for node in self._graph.node if tensor in node.output)
        node.output[:] = [f"starter/{name}" if name == tensor else name for name in node.output]
        return f"starter/{tensor}"

    def activations(self, depths: Sequence[str]) -> str:
        """Add the maps at some `DEPTHS`, side by side, as `(batch, steps, features)`."""
        add = self.add
        maps = (add("Transpose", f"{d}_DequantizeLinear_Output", perm=[0, 3, 2, 1]) for d in depths)
        return add("Concat", *[add("Reshape", one, [0, 0, -1]) for one in maps], axis=2)

    def file(self, outputs: Mapping[str, tuple[str, int]], metadata: Mapping[str, str]) -> bytes:
        """Return a model of only what `outputs` need. They map a name to a tensor and its rank."""
        for name, (tensor, rank) in outputs.items():
            if tensor != name:
                self.add("Identity", tensor, output=name)
            shape = ["batch", *[None] * (rank - 1)]
            self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        sort_nodes(self._graph)
        model = onnx.utils.Extractor(self._model).extract_model([AUDIO], list(outputs))
        helper.set_model_props(model, dict(metadata))
        return bytes(model.SerializeToString())
