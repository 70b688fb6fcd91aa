"""Copies with the axes in another order, for any dtype."""

from numpy.typing import DTypeLike

from ...errors import ArgumentError, DTypeError
from ...opencl import Array, Tensor, View
from ...opencl.dtypes import DType, as_dtype
from ...opencl.shapes import Axes, Shape, contiguous_strides, resolve_axes, resolve_axis, swapped_axes
from ..launch import expect_tensor, unrecorded
from ..launch.layouts import in_place_of_copies
from ..launch.outputs import output_for
from ..pointwise.elementwise import assign


def axis_order(x: Tensor, axes: Axes) -> tuple[int, ...]:
    order = tuple(reversed(range(x.ndim))) if axes is None else resolve_axes(axes, x.shape)
    if len(order) != x.ndim:
        raise ArgumentError(f"transpose takes the new order of all {x.ndim} axes of {x.shape}, got {axes}")
    return order


def as_view(x: Array) -> View:
    """Unlike `view_of`, of the Tensor's own memory, so it may be written."""
    return x if isinstance(x, View) else View(x, x.shape, contiguous_strides(x.shape))


def permuted(x: Array, order: tuple[int, ...]) -> View:
    tensor, shape, strides = as_view(x)
    return View(tensor, tuple(shape[axis] for axis in order), tuple(strides[axis] for axis in order))


def destination_for(out: Tensor | None, shape: Shape, dtype: DType, *sources: Tensor) -> Tensor:
    if out is None:
        return sources[0]._new(shape, dtype)
    expect_tensor("out", out)
    if out.dtype != dtype:
        raise DTypeError(f"out must be {dtype}, got {out.dtype}")
    return output_for(out, shape, 0, *sources)


@unrecorded
def transpose(
    x: Tensor, axes: Axes = None, out: Tensor | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """As numpy.transpose. With `dtype`, the result is converted in the same pass."""
    expect_tensor("x", x)
    order, result = axis_order(x, axes), x.dtype if dtype is None else as_dtype(dtype)
    out = destination_for(out, tuple([x.shape[axis] for axis in order]), result, x)
    assign(out, permuted(in_place_of_copies([x], [out])[0], order))
    return out


@unrecorded
def moveaxis(x: Tensor, source: int, destination: int, out: Tensor | None = None) -> Tensor:
    """As numpy.moveaxis, for one axis."""
    expect_tensor("x", x)
    order = list(range(x.ndim))
    order.insert(resolve_axis(destination, x.shape), order.pop(resolve_axis(source, x.shape)))
    return transpose(x, order, out)


@unrecorded
def swapaxes(x: Tensor, axis1: int, axis2: int, out: Tensor | None = None) -> Tensor:
    """As numpy.swapaxes."""
    expect_tensor("x", x)
    return transpose(x, swapped_axes(axis1, axis2, x.shape), out)
