"""What makes a graph simpler for the other rules."""

from ....opencl.intercept import Enqueue
from ...cores.map import Elementwise
from ...cores.map_reduce import MapReduce
from ..graph import Graph, changed, is_joinable, refs


def drop_dead_code(graph: Graph) -> None:
    """Work whose results no one reads. A plain launch stays, since it may report a bad index."""
    for node in graph.nodes(reverse=True):
        if not isinstance(node.primitive, Enqueue) and not any(map(graph.is_needed, refs(node.writes))):
            graph.remove(node)


def rename_overwritten(graph: Graph) -> None:
    """A value that `y += x` replaces gets a buffer of its own, so that each has one writer."""
    for node in graph.nodes(Elementwise):
        for ref in node.writes:
            first, *later = graph.writers(ref)
            can_join = isinstance(first.primitive, Elementwise | MapReduce) and is_joinable(node)
            if later[:1] != [node] or not (can_join and graph.is_whole(ref)):
                continue
            slot = graph.add_slot(graph.liveness[ref.slot]._replace(alive=False))
            for user in {first, *(each for each in graph.readers(ref) if each.position <= node.position)}:
                graph.remove(user)
                user.reads = changed(user.reads, ref.slot, slot=slot)
                if user is first:
                    user.writes = changed(user.writes, ref.slot, slot=slot)
                graph.add(user)
