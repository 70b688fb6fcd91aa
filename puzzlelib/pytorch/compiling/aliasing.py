"""A graph that writes an input is right only while its inputs share memory as they did when it was traced.

AOTAutograd builds that sharing into the graph, and Dynamo does not check it at later calls.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

_has_storage, _storage_of = torch._C._has_storage, torch._C._storage_address


def _sharing(args: Sequence[Any]) -> list[tuple[Any, ...]]:
    """For each tensor on the storage of an earlier one, the places of both and where they start."""
    firsts: dict[int, int] = {}
    found = []
    for place, x in enumerate(args):
        if isinstance(x, torch.Tensor) and _has_storage(x):
            first = firsts.setdefault(_storage_of(x), place)
            if first != place:
                found.append((first, args[first].storage_offset(), place, x.storage_offset()))
    return found


def guarded(compiled: Callable[..., Any], eager: Callable[..., Any], examples: Sequence[Any]) -> Any:
    """To be called within the backend, once AOTAutograd has compiled the graph."""
    if not any(each.mutates_data for each in torch._guards.TracingContext.get().fw_metadata.input_info):
        return compiled
    traced = _sharing(examples)
    return lambda *args: (compiled if _sharing(args) == traced else eager)(*args)
