"""What it takes to put one ONNX graph inside or after another."""

import onnx


def opset_of(model: onnx.ModelProto) -> int:
    return max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def at_opset(model: onnx.ModelProto, least: int) -> onnx.ModelProto:
    if opset_of(model) >= least:
        return model
    return onnx.version_converter.convert_version(model, least)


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
