"""Combining ONNX graphs: opsets, node order, name prefixes and ensembles."""

import tempfile
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from pathlib import Path

import onnx
import onnxruntime

from earmark.inference.model_info import AUDIO


def opset_of(model: onnx.ModelProto) -> int:
    """Return the version of the standard operator set that `model` uses."""
    return max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def at_opset(model: onnx.ModelProto, least: int) -> onnx.ModelProto:
    """Return `model`, converted to the operator set `least` if it uses an older one."""
    if opset_of(model) >= least:
        return model
    return onnx.version_converter.convert_version(model, least)


def fold_constants(content: bytes) -> onnx.ModelProto:
    """Return the ONNX file `content` with its constants and batch norms folded by ONNX Runtime."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory(prefix="earmark-") as scratch:
        path = Path(scratch, "folded.onnx")
        options.optimized_model_filepath, options.log_severity_level = str(path), 4
        onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        model = onnx.load(path)
    # ONNX Runtime lists every domain that it knows.
    model.ClearField("opset_import")
    model.opset_import.extend(onnx.load_from_string(content).opset_import)
    del model.graph.value_info[:]
    return model


def sort_nodes(graph: onnx.GraphProto) -> set[str]:
    """Put each node after those that feed it, as a subgraph and the version converter require.

    Args:
        graph: Sorted in place, with its subgraphs.

    Returns:
        The names that its nodes read and none of them produces.

    Raises:
        graphlib.CycleError: The graph has a cycle.
    """
    producers = {name: n for n, node in enumerate(graph.node) for name in node.output if name}
    inputs = [
        set(node.input).union(*(sort_nodes(one.g) for one in node.attribute if one.HasField("g")))
        for node in graph.node
    ]
    before = {
        n: sorted(producers[x] for x in names if x in producers) for n, names in enumerate(inputs)
    }
    if any(producer >= n for n, own in before.items() for producer in own):
        nodes = [graph.node[n] for n in TopologicalSorter(before).static_order()]
        graph.node.extend(nodes)
        del graph.node[: len(nodes)]
    return set[str]().union(*inputs) - producers.keys()


def prefix_names(graph: onnx.GraphProto, prefix: str, kept: tuple[str, ...] = ()) -> None:
    """Add `prefix` to every name in `graph` but those `kept`, in place.

    `onnx.compose.add_prefix` misses the names that a subgraph reads from its outer scope.
    """

    def renamed(name: str) -> str:
        return name if name in ("", *kept) else prefix + name

    for values in (graph.input, graph.output, graph.value_info, graph.initializer, graph.node):
        for value in values:
            value.name = renamed(value.name)
    for node in graph.node:
        node.input[:], node.output[:] = [*map(renamed, node.input)], [*map(renamed, node.output)]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                prefix_names(attribute.g, prefix, kept)


def join(encoder: bytes, head: bytes, links: Mapping[str, str]) -> bytes:
    """Join two ONNX files into one, from the `encoder`'s audio to the `head`'s outputs.

    `links` gives, for each of the head's inputs, the encoder's output that feeds it.
    """
    first = onnx.load_from_string(encoder)
    second = at_opset(onnx.load_from_string(head), opset_of(first)).graph
    prefix_names(first.graph, "encoder/", kept=(AUDIO,))
    prefix_names(second, "head/", kept=tuple(output.name for output in second.output))
    first.graph.node.extend(
        onnx.helper.make_node("Identity", [f"encoder/{source}"], [f"head/{target}"])
        for target, source in links.items()
    )
    first.graph.node.extend(second.node)
    first.graph.initializer.extend(second.initializer)
    del first.graph.output[:]
    first.graph.output.extend(second.output)
    return bytes(first.SerializeToString())


def merge_ensemble(
    members: Sequence[bytes], voters: Sequence[int], outputs: Sequence[str]
) -> bytes:
    """Merge ONNX files that take the same audio into one ensemble.

    Args:
        members: The files' contents. The first gives the metadata and all other outputs.
        voters: The indices of the members to average. Repeating one gives it more weight.
        outputs: The names of the outputs to average.
    """
    first, *rest = [onnx.load_from_string(member) for member in members]
    declared = [
        onnx.ValueInfoProto.FromString(one.SerializeToString()) for one in first.graph.output
    ]
    others = [output.name for output in declared if output.name not in outputs]
    prefix_names(first.graph, "0/", kept=(AUDIO, *others))
    for number, member_model in enumerate(rest, 1):
        graph = at_opset(member_model, opset_of(first)).graph
        prefix_names(graph, f"{number}/", kept=(AUDIO,))
        first.graph.node.extend(graph.node)
        first.graph.initializer.extend(graph.initializer)
    for name in outputs:
        member_outputs = [f"{number}/{name}" for number in voters]
        first.graph.node.append(onnx.helper.make_node("Mean", member_outputs, [name]))
    del first.graph.output[:]
    first.graph.output.extend(declared)
    return bytes(first.SerializeToString())
