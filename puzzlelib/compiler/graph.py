"""The Steps of a trace, with who reads and who writes each buffer. Rules question it and rewrite it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..opencl.storage import Storage
from ..opencl.tensor import Tensor
from ..opencl.trace import Ref, Slot, Step


class Fate(NamedTuple):
    """What a plan depends on of a Slot."""

    fresh: bool  # made in the trace, so it has no memory yet
    alive: bool  # someone still holds it, so its content must be right at the end
    nbytes: int  # 0 where it does not matter
    shared: bool = False


_OUTSIDE = {shared: Fate(False, True, 0, shared) for shared in (False, True)}


def fate_of(slot: Slot, storage: Storage | None) -> Fate:
    if slot.memory is None:
        return Fate(True, storage is not None, slot.nbytes)
    if storage is None and not slot.shared:
        return Fate(False, False, slot.nbytes)
    return _OUTSIDE[slot.shared]


@dataclass(eq=False)
class Node:
    primitive: Any
    reads: tuple[Any, ...]
    writes: tuple[Any, ...]
    position: int  # the Step in whose place it runs


class Preparation(NamedTuple):
    """Work on weights alone, whose results are kept until one of them changes."""

    function: Callable[..., Sequence[Tensor]]
    reads: tuple[Any, ...]
    slots: tuple[int, ...]  # of the results


def refs(items: Iterable[Any]) -> Iterator[Ref]:
    return (item for item in items if isinstance(item, Ref))


def size_of(ref: Ref) -> int:
    return math.prod(ref.shape)


class Graph:
    def __init__(self, steps: Sequence[Step], fates: list[Fate], inference: bool) -> None:
        self.fates, self.inference = fates, inference
        self.preparations: list[Preparation] = []
        self._nodes: list[Node | None] = [None] * len(steps)
        self._readers: dict[int, set[Node]] = defaultdict(set)
        self._writers: dict[int, set[Node]] = defaultdict(set)
        for position, step in enumerate(steps):
            self.add(Node(*step, position))

    def nodes(self, *kinds: type, backward: bool = False) -> Iterator[Node]:
        """In their order, each as it is when its turn comes."""
        for position in range(len(self._nodes))[:: -1 if backward else 1]:
            node = self._nodes[position]
            if node is not None and (not kinds or isinstance(node.primitive, kinds)):
                yield node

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

    def prepare(self, function: Callable[..., Sequence[Tensor]], reads: tuple[Any, ...], count: int) -> range:
        """The slots of the results of `function(*reads)`, in which a number is packed."""
        slots = range(len(self.fates), len(self.fates) + count)
        self.fates += [_OUTSIDE[False]] * count
        self.preparations.append(Preparation(function, reads, tuple(slots)))
        return slots

    def readers(self, ref: Ref) -> list[Node]:
        """Of any part of its buffer, in their order."""
        return sorted(self._readers[ref.slot], key=lambda node: node.position)

    def is_whole(self, ref: Ref) -> bool:
        """Whether it is all of a buffer that was made in the trace, in order."""
        fate = self.fates[ref.slot]
        covers = 0 < size_of(ref) * ref.dtype.itemsize == fate.nbytes
        return fate.fresh and covers and ref.offset == 0 and ref.strides is None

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
        return self.fates[ref.slot].alive or not self._readers[ref.slot].issubset(but)

    def is_constant(self, ref: Ref) -> bool:
        """Whether it is from before the trace, stays as it is, and counts all writes in its version."""
        fate = self.fates[ref.slot]
        return not fate.fresh and fate.alive and not fate.shared and not self._writers[ref.slot]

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
