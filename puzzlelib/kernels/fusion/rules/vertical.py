"""Vertical fusion: an element-wise result goes straight into its reader.

So do batch norm, a residual and a ReLU become one pass, as do the statistics and their running update, and a
ReLU's gradient and the sums that batch norm takes of it.
"""

from ...cores.map import Elementwise
from ...cores.map_reduce import MapReduce
from ..graph import Graph, Node
from ..joining import join


def join_chains(graph: Graph) -> None:
    """Where the result is then never stored."""
    _join_all(graph, may_store=False)


def join_first_readers(graph: Graph) -> None:
    """Where it is stored for later readers, which still saves a read and a launch."""
    _join_all(graph, may_store=True)


def _join_all(graph: Graph, may_store: bool) -> None:
    for reader in graph.nodes(Elementwise, MapReduce):
        node: Node | None = reader
        while node:
            node = _join_one(graph, node, may_store)


def _join_one(graph: Graph, reader: Node, may_store: bool) -> Node | None:
    for ref in reader.reads:
        source = graph.source(ref, reader, Elementwise)
        if source is None:
            continue
        kept = [each for each in source.writes if graph.is_needed(each, reader)]
        for moved, position in (source, reader.position), (reader, source.position):
            is_allowed = (may_store or not kept) and graph.can_move(moved, position)
            if is_allowed and (joined := join(graph, source, reader, position, kept)):
                return graph.replace([source, reader], joined)
    return None
