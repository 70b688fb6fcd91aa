"""The few largest values along an axis, one reduction for each."""

from ...errors import ArgumentError
from ...opencl import INT64, Tensor
from ...opencl.shapes import resolve_axis
from ..cores.reduce import Reduction
from ..launch import expect_floats
from ..movement.axes import moveaxis
from ..movement.indices import EXACT_IN_FLOAT
from .reductions import reduced_shape


def top_k(x: Tensor, k: int, axis: int) -> tuple[Tensor, Tensor]:
    """The values in ascending order, and their positions. NaN is the largest, and of equals the first."""
    expect_floats(x=x)
    axis = resolve_axis(axis, x.shape)
    if not 0 < k <= x.shape[axis] <= EXACT_IN_FLOAT:
        raise ArgumentError(
            f"cannot take {k} values from axis {axis} of shape {x.shape}: "
            f"it needs a size from {k} to {EXACT_IN_FLOAT:,}"
        )
    one, shape = reduced_shape(x.shape, (axis,), True), (k, *reduced_shape(x.shape, (axis,), False))
    positions, values = x._new(shape, INT64), x._new(shape)
    previous: tuple[Tensor, ...] = ()
    for rank in reversed(range(k)):
        found = tuple(each._view(one, rank * (each.size // k)) for each in (positions, values))
        reduction = Reduction(
            "reducing/reductions.cl", "next_largest" if previous else "argmax", 2, positions=True
        )
        reduction((x, *previous), (axis,), *found, dtype=x.dtype)
        previous = found
    return moveaxis(values, 0, axis), moveaxis(positions, 0, axis)
