"""Which buffers of a plan are channels-last.

Nothing is ever transposed. A map, a reduction, a pooling or a depthwise convolution ties its images to one
layout, and any other convolution reads one layout and writes the other at no cost. So buffers fall into
regions that only such convolutions connect. A region is channels-last if a convolution gains from that, if
all its buffers live and die inside the plan, and if every node that touches them can take them so.
"""

from ...kernels.cores.map import Elementwise
from ...kernels.cores.map_reduce import MapReduce
from ...kernels.fusion.graph import Graph, Node, refs
from ...kernels.reducing.moments import Moments
from ...opencl import Target
from ...opencl.trace import Ref
from .layers import Port, ports_of, with_channels_last
from .views import Image, over_channels_last, tied_to

_STRIDED = Elementwise, MapReduce, Moments


def put_channels_last(graph: Graph, target: Target) -> bool:
    """Says whether it has changed any node."""
    decided: set[int] = set()
    has_changed = False
    for _ in range(2):  # whether a result gains depends on how its convolution reads
        for node in graph.nodes():
            for port in ports_of(node, target):
                if port.gains and port.images[0].slot not in decided:
                    region = _Region(graph, target, decided)
                    has_changed |= region.grow_from(port) and region.apply()
                    decided.update(region.images)
    return has_changed


class _Region:
    def __init__(self, graph: Graph, target: Target, decided: set[int]) -> None:
        self._graph, self._target, self._decided = graph, target, decided
        self.images: dict[int, Image] = {}  # by slot
        self._users: dict[Node, bool] = {}  # with whether it has nothing more to tie
        self._unvisited: list[Ref] = []

    def grow_from(self, port: Port) -> bool:
        """Takes in all that is tied to it. Says whether each of those may be channels-last."""
        is_free = self._add_port(port)
        while is_free and self._unvisited:
            ref = self._unvisited.pop()
            for node in *self._graph.writers(ref), *self._graph.readers(ref):
                if is_free and not self._users.setdefault(node, False):
                    is_free = self._add_tied(node)
        return is_free and bool(self.images)

    def apply(self) -> bool:
        """To all of its users, or to none."""
        changed = list(map(self._changed, self._users))
        if not all(changed):
            return False
        self._graph.remove(*self._users)
        for node in filter(None, changed):
            self._graph.add(node)
        return True

    def _add(self, ref: Ref, image: Image) -> bool:
        if ref.slot in self.images:
            return self.images[ref.slot] == image
        own = self._graph.liveness[ref.slot]
        self.images[ref.slot] = image
        self._unvisited.append(ref)
        return own.fresh and not own.alive and ref.slot not in self._decided

    def _add_port(self, port: Port) -> bool:
        """An image of one pixel is the same in both layouts."""
        images = [(ref, Image.of(ref)) for ref in port.images]
        return all(
            self._add(ref, image) and self._graph.is_whole(ref) for ref, image in images if image.pixels != 1
        )

    def _add_tied(self, node: Node) -> bool:
        if not isinstance(node.primitive, _STRIDED):
            return all(map(self._add_port, self._own_ports(node)))
        tied = tied_to(self._graph, node, self.images)
        self._users[node] = bool(tied)
        return tied is not None and all(self._add(*each) for each in tied)

    def _own_ports(self, node: Node) -> list[Port]:
        ports = ports_of(node, self._target)
        return [port for port in ports if any(ref.slot in self.images for ref in port.images)]

    def _changed(self, node: Node) -> Node | None:
        if isinstance(node.primitive, _STRIDED):
            return over_channels_last(node, self.images)
        ports = self._own_ports(node)
        served = [ref for port in ports for ref in port.images if self.images.get(ref.slot) == Image.of(ref)]
        if len(served) != sum(ref.slot in self.images for ref in refs((*node.reads, *node.writes))):
            return None
        for port in ports:
            node = with_channels_last(node, port)
        return node
