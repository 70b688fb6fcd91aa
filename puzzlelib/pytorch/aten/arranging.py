"""Joining, turning and sorting."""

from typing import Any

from ... import kernels
from ...errors import ArgumentError
from ...kernels.cores import cumulative
from ...kernels.movement import searching
from ...kernels.movement.triangle import triangle
from ...kernels.pointwise.ranges import arange
from ...opencl import INT32, INT64, Tensor
from ...opencl.dtypes import torch_result_dtype
from ...ops.movement import sorting
from ...ops.movement.gathering import gather
from ..arguments import along, as_dtype, axes_of
from ..registry import operator


@operator("cat")
def cat(tensors: tuple[Tensor, ...], dim: int = 0) -> Tensor:
    dtype = torch_result_dtype(each.dtype for each in tensors)
    parts = [each for each in tensors if each.shape != (0,)]  # which PyTorch joins to anything
    if not parts:
        return tensors[0]._new((0,), dtype)
    return as_dtype(kernels.concatenate(parts, dim), dtype)


@operator("flip")
def flip(x: Tensor, dims: Any) -> Tensor:
    return x.flip(dims) if axes_of(x, dims) else x


@operator("roll")
def roll(x: Tensor, shifts: Any, dims: Any = ()) -> Tensor:
    if len(shifts) != max(len(dims), 1) or (dims and not x.shape):
        raise ArgumentError("each axis needs a shift")
    return x.roll(shifts, dims or None) if x.shape else x


operator("tril")(lambda x, diagonal=0: triangle(x, diagonal, False))
operator("triu")(lambda x, diagonal=0: triangle(x, diagonal, True))


@operator("topk")
def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, is_sorted: bool = True) -> Any:
    rows, axis = along(x, dim)
    found = sorting.topk(rows, k, axis, largest)
    return found if x.shape else [each.reshape(()) for each in found]


@operator("sort")
def sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    rows, axis = along(x, dim)
    return topk(x, rows.shape[axis], dim, descending)


@operator("searchsorted")
def searchsorted(
    x: Tensor,
    values: Any,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Any = None,
) -> Tensor:
    if right and side == "left":
        raise ArgumentError("side and right are opposites")
    x = x if sorter is None else gather(x, -1, sorter)
    return as_dtype(
        sorting.searchsorted(x, values, side or ("left", "right")[right]), INT32 if out_int32 else INT64
    )


@operator("bucketize.Tensor", "bucketize.Scalar")
def bucketize(values: Any, boundaries: Tensor, **how: Any) -> Tensor:
    return searchsorted(boundaries, values, **how)


@operator("repeat_interleave.Tensor")
def repeated_places(repeats: Tensor, output_size: int | None = None) -> Tensor:
    """Each place as often as `repeats` says."""
    if not repeats.size:
        return repeats
    ends = cumulative.cumsum(repeats, 0)
    if output_size is None and int(repeats.min()) < 0:
        raise ArgumentError("repeats can not be negative")
    count = int(ends[-1]) if output_size is None else output_size
    return as_dtype(searching.search_sorted(ends, arange(count), True), repeats.dtype)
