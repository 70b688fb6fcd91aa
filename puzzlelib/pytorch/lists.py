"""PyTorch's lists of tensors as columns for the multi-tensor kernels.

An optimizer's step sends each tensor through here many times, so the loops are `map`'s.
"""

import functools
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import torch

from ..opencl import DType, Shape, Tensor, default_driver, is_float
from ..opencl.tensor import on_storage
from .memory import Declined, our_dtype

_shape_of, _dtype_of, _ours = map(attrgetter, ("shape", "dtype", "ours"))


class Column(NamedTuple):
    """Dense float tensors of one dtype. With equal layouts, elements lie in the same order."""

    tensors: list[Tensor]  # with the shapes of PyTorch's, and the elements in the order of memory
    layouts: list[tuple[Shape, Shape]]
    dtype: DType


def column(tensors: Sequence[torch.Tensor]) -> Column:
    dtypes = set(map(_dtype_of, tensors))
    if len(dtypes) != 1 or not is_float(dtype := our_dtype(*dtypes)):
        raise Declined("a list must have one float dtype")
    try:
        storages = list(map(_ours, map(torch.Tensor.untyped_storage, tensors)))
    except AttributeError:
        raise Declined("a tensor is on another device") from None
    layouts: list[Any] = list(map(dense_layout, map(_shape_of, tensors), map(torch.Tensor.stride, tensors)))
    if None in layouts:
        raise Declined("a tensor has gaps, or repeats elements")
    offsets, shapes = map(torch.Tensor.storage_offset, tensors), map(itemgetter(0), layouts)
    found = map(on_storage, repeat(default_driver()), storages, offsets, shapes, repeat(dtype))
    return Column(list(found), layouts, dtype)


@functools.lru_cache(4096)
def dense_layout(shape: Sequence[int], strides: Shape) -> tuple[Shape, Shape] | None:
    """The shape and the strides that matter. None unless the elements fill a block of memory, each once."""
    if 0 in shape:
        return tuple(shape), ()
    axes, pitch = [(step, size) for size, step in zip(shape, strides, strict=True) if size > 1], 1
    for step, size in sorted(axes):
        if step != pitch:
            return None
        pitch *= size
    return tuple(shape), tuple(step for step, _ in axes)
