"""Recomputation: arithmetic is done again in its readers, so that its result need not be loaded."""

import functools

from ...cores.map import Elementwise
from ...cores.map_reduce import MapReduce
from ..graph import Graph, Node, is_joinable, refs
from ..joining import before_broadcast, fits, inline, join, large_reads

_CHEAP = {"add", "subtract", "multiply", "negative", "copy", "to_half", "to_bfloat16", "standardize"} | {
    name + ending for name in ("relu", "hardtanh", "leaky_relu") for ending in ("", "_backward")
}


def recompute_in_each_reader(graph: Graph) -> None:
    """Where it moves less memory: a ReLU's gradient, say, in batch norm's sums and in its input gradient."""
    for source in graph.nodes(Elementwise):
        value, readers = source.writes[0], graph.readers(source.writes[0])
        if len(readers) < 2 or graph.is_needed(value, *readers) or not all(map(is_joinable, readers)):
            continue
        if not _is_cheap(source) and value.slot not in graph.widened:  # which takes twice the memory
            continue
        inputs = large_reads(source)
        stored_cost = len(inputs) + len(readers)  # the first reader would do the storing
        if sum(len(inputs - large_reads(reader)) for reader in readers) > stored_cost:
            continue
        joined = [_recomputed(graph, source, reader) for reader in readers]
        if all(joined):
            graph.remove(source, *readers)
            for node in filter(None, joined):
                graph.add(node)


def recompute_from_read_inputs(graph: Graph) -> None:
    """The ReLU behind a batch norm, say, whose input the backward pass reads in any case."""
    for reader in graph.nodes(Elementwise, MapReduce):
        for ref in reader.reads:
            source = graph.source(ref, reader, Elementwise)
            is_free = source and _is_cheap(source) and large_reads(source) <= large_reads(reader)
            if source and is_free and (joined := _recomputed(graph, source, reader)):
                graph.replace([reader], joined)
                break


def recompute_everywhere(graph: Graph) -> None:
    """Whatever it costs. Where a kernel would take too many arrays, its largest source stays stored."""
    stored: set[Node] = set()
    with_source = functools.partial(_with_source, graph)
    for reader in graph.nodes(Elementwise, MapReduce):
        found = (graph.source(before_broadcast(ref), reader, Elementwise) for ref in refs(reader.reads))
        sources = [each for each in dict.fromkeys(found) if each and each not in stored]
        while not fits(graph.limits, joined := functools.reduce(with_source, sources, reader)) and sources:
            stored.add(largest := max(sources, key=lambda each: len([*refs(each.reads)])))
            sources.remove(largest)
        graph.replace([reader], joined)


def _with_source(graph: Graph, reader: Node, source: Node) -> Node:
    """It may read that in several ways, as an outer product does."""
    for ref in refs(reader.reads):
        is_source = graph.source(before_broadcast(ref), reader, Elementwise) is source
        can_repeat = is_source and graph.can_repeat(source, reader.position)
        if can_repeat and (joined := inline(graph.limits, source, reader, ref)):
            return _with_source(graph, joined, source)
    return reader


def _is_cheap(source: Node) -> bool:
    return _CHEAP.issuperset(source.primitive.expression.functions)


def _recomputed(graph: Graph, source: Node, reader: Node) -> Node | None:
    """`reader` with its own copy of `source`."""
    is_source = len(source.writes) == 1 and graph.source(source.writes[0], reader, Elementwise) is source
    if is_source and graph.can_repeat(source, reader.position):
        return join(graph, source, reader, reader.position, kept=())
    return None
