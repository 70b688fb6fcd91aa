"""Tensors inside tuples, lists and dicts."""

from collections.abc import Callable, Iterator
from typing import Any

from ..opencl.tensor import Tensor

_CONTAINERS = tuple, list, dict


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, _CONTAINERS):
        for each in value.values() if isinstance(value, dict) else value:
            if isinstance(each, Tensor):
                yield each
            elif isinstance(each, _CONTAINERS):
                yield from tensors_in(each)


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """`value` with each Tensor replaced. A container without Tensors stays the same object."""
    if isinstance(value, Tensor):
        return function(value)
    if next(tensors_in(value), None) is None:
        return value
    if isinstance(value, dict):
        mapped = value.copy()
        mapped.update((key, map_tensors(function, each)) for key, each in value.items())
        return mapped
    items = [map_tensors(function, each) for each in value]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)
