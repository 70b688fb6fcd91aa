"""Tensors inside tuples, lists, dicts and sparse tensors."""

from collections.abc import Callable, Iterator
from typing import Any

from ..opencl.tensor import Tensor


class WithFeatures:
    """Stands for its `features` wherever gradients are concerned."""

    __slots__ = ()
    _instead = "pass x.features and use x.replace_feature, or put the layer into a SparseSequential"

    @property
    def features(self) -> Tensor:
        raise NotImplementedError

    def replace_feature(self, feature: Tensor) -> Any:
        raise NotImplementedError


_CONTAINERS = tuple, list, dict, WithFeatures


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, WithFeatures):
        yield value.features
    elif isinstance(value, (tuple, list, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            if isinstance(each, Tensor):
                yield each
            elif isinstance(each, _CONTAINERS):
                yield from tensors_in(each)


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """`value` with each Tensor replaced. A container without Tensors stays the same object.

    A sparse tensor whose features become something else than a Tensor is replaced by that.
    """
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, WithFeatures):
        result = function(value.features)
        return value.replace_feature(result) if isinstance(result, Tensor) else result
    if next(tensors_in(value), None) is None:
        return value
    if isinstance(value, dict):
        mapped = value.copy()
        mapped.update((key, map_tensors(function, each)) for key, each in value.items())
        return mapped
    items = [map_tensors(function, each) for each in value]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)
