"""Graphs within graphs, as the branches of an If are."""

import itertools
from collections.abc import Iterator, Mapping

import onnx


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Itself, and all that it holds."""
    yield graph
    for node in graph.node:
        for inner in _graphs_of(node):
            yield from graphs_in(inner)


def make_names_distinct(graph: onnx.GraphProto) -> None:
    """Two branches may each have a value of one name. The later gets underscores."""
    mentioned = {name for each in graphs_in(graph) for name in _mentioned_in(each)}
    taken = {*_given_by(graph)}

    def claim(name: str) -> str:
        if name in taken:
            name = next(each for count in itertools.count(1) if (each := name + "_" * count) not in mentioned)
        taken.add(name)
        mentioned.add(name)
        return name

    def rename(branch: onnx.GraphProto, outer: Mapping[str, str]) -> None:
        names, own = dict(outer), {name: claim(name) for name in dict.fromkeys(_given_by(branch))}
        for tensor in branch.initializer:
            names[tensor.name] = own.get(tensor.name, "")
            tensor.name = names[tensor.name]
        for node in branch.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            for inner in _graphs_of(node):
                rename(inner, names)
            names |= {name: own[name] for name in node.output if name}
            node.output[:] = [names.get(name, name) for name in node.output]
        for output in branch.output:
            output.name = names.get(output.name, output.name)

    for node in graph.node:
        for inner in _graphs_of(node):
            rename(inner, {})


def _graphs_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def _given_by(graph: onnx.GraphProto) -> list[str]:
    names = [each.name for each in (*graph.input, *graph.initializer)]
    return [name for name in (*names, *(name for node in graph.node for name in node.output)) if name]


def _mentioned_in(graph: onnx.GraphProto) -> list[str]:
    return [*_given_by(graph), *(name for node in graph.node for name in node.input)]
