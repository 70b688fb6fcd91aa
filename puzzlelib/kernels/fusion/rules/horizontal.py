"""Horizontal fusion: work over the same elements shares a pass, though neither feeds the other."""

from collections.abc import Iterable

from ...cores.map_reduce import MapReduce
from ..graph import Graph, Node, refs
from ..joining import join, large_reads


def join_sibling_reductions(graph: Graph) -> None:
    """Those that read one array, as the sums of two batch norms whose outputs were added."""
    for later in graph.nodes(MapReduce):
        large = large_reads(later)
        shared = (ref for ref in refs(later.reads) if (ref.slot, ref.offset) in large)
        readers = [each for ref in shared for each in graph.readers(ref)]
        _join_to_first(graph, [each for each in readers if isinstance(each.primitive, MapReduce)], later)


def join_all_siblings(graph: Graph) -> None:
    """For a graph in which each buffer has one writer, so that only what a node reads must come before it."""
    depths: dict[Node, int] = {}
    for node in graph.nodes():
        sources = (each for ref in refs(node.reads) for each in graph.writers(ref))
        depths[node] = 1 + max((depths.get(each, 0) for each in sources), default=0)
    graph.remove(*depths)
    for position, node in enumerate(
        sorted(depths, key=lambda each: (depths[each], not each.primitive.reductions))
    ):
        node.position = position
        graph.add(node)
    for later in graph.nodes():
        _join_to_first(graph, graph.nodes(), later)


def _join_to_first(graph: Graph, candidates: Iterable[Node], later: Node) -> None:
    for earlier in candidates:
        can_move = earlier.position < later.position and graph.can_move(later, earlier.position)
        if can_move and (joined := join(graph, earlier, later, earlier.position, earlier.writes)):
            graph.replace([earlier, later], joined)
            return
