"""Sums over one array share a pass, as those of two batch norms whose outputs were added."""

from ...kernels.cores.sums import Sums
from ..graph import Graph, Node, refs
from ..joining import join, large_reads


def join_sibling_sums(graph: Graph) -> None:
    for later in graph.nodes(Sums):
        for earlier in _earlier_siblings(graph, later):
            joined = join(earlier, later, earlier.position, earlier.writes)
            if joined and graph.can_move(later, earlier.position):
                graph.replace([earlier, later], joined)
                break


def _earlier_siblings(graph: Graph, later: Node) -> list[Node]:
    large = large_reads(later)
    return [
        other
        for ref in refs(later.reads)
        if (ref.slot, ref.offset) in large
        for other in graph.readers(ref)
        if other.position < later.position and isinstance(other.primitive, Sums)
    ]
