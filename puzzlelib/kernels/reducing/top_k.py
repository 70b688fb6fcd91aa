"""The few largest values along an axis, in the order of k-max pooling."""

from ...errors import ArgumentError
from ...opencl import Tensor, View
from ...opencl.shapes import contiguous_strides, resolve_axis
from ..launch import expect_floats
from ..movement.sorting import first_in_order
from ..pointwise.elementwise import convert


def top_k(x: Tensor, k: int, axis: int) -> tuple[Tensor, Tensor]:
    """The values in ascending order, and their positions. NaN is the largest, and of equals the first."""
    expect_floats(x=x)
    axis = resolve_axis(axis, x.shape)
    if not 0 < k <= x.shape[axis]:
        raise ArgumentError(f"cannot take {k} values from axis {axis} of shape {x.shape}")
    values, positions = first_in_order(x, axis, k, True)
    return _reversed(values, axis), _reversed(positions, axis)


def _reversed(x: Tensor, axis: int) -> Tensor:
    strides = list(contiguous_strides(x.shape))
    last = x._view((0,), (x.shape[axis] - 1) * strides[axis] if x.size else 0)
    strides[axis] *= -1
    return convert(View(last, x.shape, tuple(strides)))
