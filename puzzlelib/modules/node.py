"""The nodes from which a Graph is made."""

from __future__ import annotations

import itertools
from typing import Any

from ..errors import DTypeError

_serials = itertools.count()


class Node:
    """One call of a module, on the outputs of its parents. `Module.node` makes it."""

    def __init__(self, module: Any, parents: tuple[Any, ...], name: str | None) -> None:
        self.module, self.name = module, name
        self.sources = [source for parent in parents for source in sources_of(parent)]
        self.serial = next(_serials)  # a node is younger than its parents, so this is an order to run them in

    def __repr__(self) -> str:
        return f"the node {self.name!r}" if self.name else f"a node of {type(self.module).__name__}"


def sources_of(parent: Any) -> list[tuple[Node, int | None]]:
    """Each with the slot of its output that is meant, or None for the whole."""
    if isinstance(parent, Node):
        return [(parent, None)]
    if isinstance(parent, tuple) and len(parent) == 2 and isinstance(parent[0], Node):
        slots = parent[1] if isinstance(parent[1], list | tuple) else [parent[1]]
        if all(isinstance(slot, int) for slot in slots):
            return [(parent[0], slot) for slot in slots]
    raise DTypeError(f"expected a node, made by module.node(...), or a (node, slot) pair, got {parent!r}")
