"""Copies with the axes in another order, for any dtype."""

from numpy.typing import DTypeLike

from ...errors import ArgumentError, DTypeError
from ...opencl.dtypes import as_dtype
from ...opencl.lazy_copies import view_of
from ...opencl.shapes import Axes, contiguous_strides, resolve_axes, resolve_axis, swapped_axes
from ...opencl.tensor import Tensor
from ...opencl.views import Array, View
from ..launch import expect_tensor, unrecorded
from ..launch.outputs import output_for
from ..pointwise.elementwise import assign, convert


def axis_order(x: Tensor, axes: Axes) -> tuple[int, ...]:
    order = tuple(reversed(range(x.ndim))) if axes is None else resolve_axes(axes, x.shape)
    if len(order) != x.ndim:
        raise ArgumentError(f"transpose takes the new order of all {x.ndim} axes of {x.shape}, got {axes}")
    return order


def permuted(x: Array, order: tuple[int, ...]) -> View:
    tensor, shape, strides = x if isinstance(x, View) else (x, x.shape, contiguous_strides(x.shape))
    return View(tensor, tuple(shape[axis] for axis in order), tuple(strides[axis] for axis in order))


@unrecorded
def transpose(
    x: Tensor, axes: Axes = None, out: Tensor | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """As numpy.transpose. With `dtype`, the result is converted in the same pass."""
    expect_tensor("x", x)
    source = permuted(x if out is not None else view_of(x), axis_order(x, axes))
    result = x.dtype if dtype is None else as_dtype(dtype)
    if out is None:
        return convert(source, result)
    expect_tensor("out", out)
    if out.dtype != result:
        raise DTypeError(f"out must be {result}, got {out.dtype}")
    out = output_for(out, source.shape, 0, x)
    assign(out, source)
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
