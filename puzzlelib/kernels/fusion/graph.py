"""The Steps of a trace, with who reads and who writes each buffer. Rules question it and rewrite it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...opencl.shapes import Shape
from ...opencl.trace import Ref, Step
from ..cores.map import Elementwise
from ..cores.map_reduce import MapReduce
from ..launch.layouts import Layout


class Liveness(NamedTuple):
    """What fusion and the memory plan depend on of a Slot."""

    fresh: bool  # made in the trace, so it has no memory yet
    alive: bool  # someone still holds it, so its content must be right at the end
    nbytes: int  # 0 where it does not matter
    shared: bool = False


OUTSIDE = Liveness(fresh=False, alive=True, nbytes=0)


class Limits(NamedTuple):
    """Of one fused kernel."""

    calls: float
    numbers: float
    axes: float
    integers: bool  # whether an integer may pass from call to call as a float


@dataclass(eq=False)
class Node:
    primitive: Any
    reads: tuple[Any, ...]
    writes: tuple[Any, ...]
    position: int  # the Step in whose place it runs


def refs(items: Iterable[Any]) -> Iterator[Ref]:
    return (item for item in items if isinstance(item, Ref))


def changed(items: Iterable[Any], old: int, **fields: Any) -> tuple[Any, ...]:
    """With other fields in the Refs to the slot `old`."""
    return tuple(
        each._replace(**fields) if isinstance(each, Ref) and each.slot == old else each for each in items
    )


def size_of(ref: Ref) -> int:
    return math.prod(ref.shape)


def strides_in(ref: Ref, shape: Shape) -> tuple[int, ...]:
    """Once it is broadcast to `shape`."""
    return Layout(ref.dtype, ref.shape, ref.strides).strides_in(shape)


def shape_of(node: Node) -> Shape:
    """Of the elements that an element-wise node or a reduction goes over."""
    return next(refs(node.reads if node.primitive.reductions else node.writes)).shape


def is_call(node: Node, function: str) -> bool:
    """Whether it is this element-wise function and no more."""
    calls = node.primitive.expression.calls if isinstance(node.primitive, Elementwise) else ()
    return [call.function for call in calls] == [function]


def is_joinable(node: Node) -> bool:
    primitive = node.primitive
    in_floats = isinstance(primitive, Elementwise | MapReduce) and primitive.real.kind == "f"
    return in_floats and primitive.expression.is_joinable and math.prod(shape_of(node)) > 0


class Graph:
    def __init__(self, steps: Sequence[Step], liveness: list[Liveness], limits: Limits) -> None:
        self.liveness, self.limits = liveness, limits
        self.in_backward: set[int] = set()  # the positions of a backward pass
        self.widened: set[int] = set()  # slots: see rounding.py
        self._nodes: list[Node | None] = [None] * len(steps)
        self._readers: dict[int, set[Node]] = defaultdict(set)
        self._writers: dict[int, set[Node]] = defaultdict(set)
        for position, step in enumerate(steps):
            self.add(Node(*step, position))

    def nodes(self, *kinds: type, reverse: bool = False) -> Iterator[Node]:
        """In their order, each as it is when its turn comes."""
        for position in range(len(self._nodes))[:: -1 if reverse else 1]:
            node = self._nodes[position]
            if node is not None and (not kinds or isinstance(node.primitive, kinds)):
                yield node

    def next_after(self, node: Node) -> Node | None:
        return next(filter(None, self._nodes[node.position + 1 :]), None)

    def add(self, node: Node) -> Node:
        assert self._nodes[node.position] is None
        self._nodes[node.position] = node
        for ref in refs(node.reads):
            self._readers[ref.slot].add(node)
        for ref in refs(node.writes):
            self._writers[ref.slot].add(node)
        return node

    def remove(self, *nodes: Node) -> None:
        for node in nodes:
            self._nodes[node.position] = None
            for ref in refs((*node.reads, *node.writes)):
                self._readers[ref.slot].discard(node)
                self._writers[ref.slot].discard(node)

    def replace(self, olds: Sequence[Node], new: Node) -> Node:
        self.remove(*olds)
        return self.add(new)

    def add_slot(self, liveness: Liveness) -> int:
        self.liveness.append(liveness)
        return len(self.liveness) - 1

    def writers(self, ref: Ref) -> list[Node]:
        return sorted(self._writers[ref.slot], key=lambda node: node.position)

    def readers(self, ref: Ref) -> list[Node]:
        """Of any part of its buffer, in their order."""
        return sorted(self._readers[ref.slot], key=lambda node: node.position)

    def is_whole(self, ref: Ref) -> bool:
        """Whether it is all of a buffer that was made in the trace, in order."""
        own = self.liveness[ref.slot]
        covers = 0 < size_of(ref) * ref.dtype.itemsize == own.nbytes
        return own.fresh and covers and ref.offset == 0 and ref.strides is None

    def source(self, ref: Any, reader: Node, kind: type) -> Node | None:
        """The node that made this whole value for `reader`, if it is of that kind and the only writer."""
        if not isinstance(ref, Ref) or not self.is_whole(ref) or len(self._writers[ref.slot]) != 1:
            return None
        (node,) = self._writers[ref.slot]
        written = [each for each in refs(node.writes) if each.slot == ref.slot]
        is_made = len(written) == 1 and self.is_whole(written[0]) and node not in self._readers[ref.slot]
        return (
            node if is_made and node.position < reader.position and isinstance(node.primitive, kind) else None
        )

    def is_needed(self, ref: Ref, *but: Node) -> bool:
        """Whether the user, or a node other than these, may read it."""
        return self.liveness[ref.slot].alive or not self._readers[ref.slot].issubset(but)

    def is_constant(self, ref: Ref) -> bool:
        """Whether it is from before the trace, stays as it is, and counts all writes in its version."""
        own = self.liveness[ref.slot]
        return not own.fresh and own.alive and not own.shared and not self._writers[ref.slot]

    def can_repeat(self, node: Node, position: int) -> bool:
        """Whether its inputs are still the same at a later position."""
        writers = (other for ref in refs(node.reads) for other in self._writers[ref.slot])
        return not any(node.position <= other.position < position for other in writers)

    def can_move(self, node: Node, position: int) -> bool:
        """Whether it commutes with all nodes between there and here."""
        low, high = sorted((node.position, position))
        rivals = [self._writers[ref.slot] for ref in refs((*node.reads, *node.writes))]
        rivals += [self._readers[ref.slot] for ref in refs(node.writes)]
        return not any(low < other.position < high for group in rivals for other in group)
