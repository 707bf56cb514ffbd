"""What it takes to put one ONNX graph inside, after or beside another."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

import onnx

from earmark.inference.model_info import AUDIO


def opset_of(model: onnx.ModelProto) -> int:
    return max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def at_opset(model: onnx.ModelProto, least: int) -> onnx.ModelProto:
    if opset_of(model) >= least:
        return model
    return onnx.version_converter.convert_version(model, least)


def sort_nodes(graph: onnx.GraphProto) -> set[str]:
    """Put each node after those that feed it, as a subgraph and the version converter require.

    Args:
        graph: Sorted in place, with its subgraphs.

    Returns:
        The names that its nodes take and none of them makes.

    Raises:
        graphlib.CycleError: The graph has a cycle.
    """
    makers = {name: n for n, node in enumerate(graph.node) for name in node.output if name}
    taken = [
        set(node.input).union(*(sort_nodes(one.g) for one in node.attribute if one.HasField("g")))
        for node in graph.node
    ]
    before = {n: sorted(makers[x] for x in names if x in makers) for n, names in enumerate(taken)}
    if any(maker >= n for n, own in before.items() for maker in own):
        nodes = [graph.node[n] for n in TopologicalSorter(before).static_order()]
        graph.node.extend(nodes)
        del graph.node[: len(nodes)]
    return set[str]().union(*taken) - makers.keys()


def add_prefix(graph: onnx.GraphProto, prefix: str, kept: tuple[str, ...] = ()) -> None:
    """To every name but those `kept`. onnx's own misses what a subgraph takes from outside."""

    def renamed(name: str) -> str:
        return name if name in ("", *kept) else prefix + name

    for values in (graph.input, graph.output, graph.value_info, graph.initializer, graph.node):
        for value in values:
            value.name = renamed(value.name)
    for node in graph.node:
        node.input[:], node.output[:] = [*map(renamed, node.input)], [*map(renamed, node.output)]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                add_prefix(attribute.g, prefix, kept)


def averaged(members: Sequence[bytes], voters: Sequence[int], outputs: Sequence[str]) -> bytes:
    """The first model, with each of `outputs` the mean over `voters`, which may repeat."""
    lead, *followers = [onnx.load_from_string(member) for member in members]
    declared = [
        onnx.ValueInfoProto.FromString(one.SerializeToString()) for one in lead.graph.output
    ]
    others = [output.name for output in declared if output.name not in outputs]
    add_prefix(lead.graph, "0/", kept=(AUDIO, *others))
    for number, follower in enumerate(followers, 1):
        graph = at_opset(follower, opset_of(lead)).graph
        add_prefix(graph, f"{number}/", kept=(AUDIO,))
        lead.graph.node.extend(graph.node)
        lead.graph.initializer.extend(graph.initializer)
    for name in outputs:
        votes = [f"{number}/{name}" for number in voters]
        lead.graph.node.append(onnx.helper.make_node("Mean", votes, [name]))
    del lead.graph.output[:]
    lead.graph.output.extend(declared)
    return bytes(lead.SerializeToString())
