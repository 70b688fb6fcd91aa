"""Cheap arithmetic is done again, where that moves less memory than storing its result."""

from ...kernels.cores.map import Elementwise
from ...kernels.cores.sums import Sums
from ..graph import Graph, Node
from ..joining import is_joinable, join, large_reads

_CHEAP = {"add", "subtract", "multiply", "negative", "copy", "to_half", "standardize"} | {
    name + ending for name in ("relu", "hardtanh", "leaky_relu") for ending in ("", "_backward")
}


def repeat_in_each_reader(graph: Graph) -> None:
    """A ReLU's gradient, say, in batch norm's sums and again in its input gradient."""
    for source in graph.nodes(Elementwise):
        value, readers = source.writes[0], graph.readers(source.writes[0])
        if len(readers) < 2 or graph.is_needed(value, *readers) or not all(map(is_joinable, readers)):
            continue
        inputs = large_reads(source)
        stored_cost = len(inputs) + len(readers)  # the first reader would do the storing
        if sum(len(inputs - large_reads(reader)) for reader in readers) > stored_cost:
            continue
        joined = [_repeated(graph, source, reader) for reader in readers]
        if all(joined):
            graph.remove(source, *readers)
            for node in filter(None, joined):
                graph.add(node)


def recompute_from_read_inputs(graph: Graph) -> None:
    """The ReLU behind a batch norm, say, whose input the backward pass reads in any case."""
    for reader in graph.nodes(Elementwise, Sums):
        for ref in reader.reads:
            source = graph.source(ref, reader, Elementwise)
            is_free = source and large_reads(source) <= large_reads(reader)
            if source and is_free and (joined := _repeated(graph, source, reader)):
                graph.replace([reader], joined)
                break


def _repeated(graph: Graph, source: Node, reader: Node) -> Node | None:
    """`reader` with its own copy of `source`."""
    is_cheap = len(source.writes) == 1 and _CHEAP.issuperset(source.primitive.expression.functions)
    is_source = graph.source(source.writes[0], reader, Elementwise) is source
    if is_cheap and is_source and graph.can_repeat(source, reader.position):
        return join(source, reader, reader.position, kept=())
    return None
