"""Work whose results no one reads."""

from ...opencl.trace import Enqueue
from ..graph import Graph, refs


def drop_dead_work(graph: Graph) -> None:
    """A plain launch stays, since it may report a bad index."""
    for node in graph.nodes(backward=True):
        if not isinstance(node.primitive, Enqueue) and not any(map(graph.is_needed, refs(node.writes))):
            graph.remove(node)
