"""Look-ups and scatters by rows of coordinates."""

import math

from ...errors import ArgumentError
from ...kernels.cores.segments import segment_sum
from ...kernels.launch import expect_floats, expect_shape, expect_tensor
from ...kernels.movement import gather as kernels
from ...kernels.movement.indices import IndexRule, Indices
from ...kernels.pointwise.elementwise import convert
from ...kernels.sparse.sites import as_coordinates, keys_of
from ...opencl import INT32, Tensor
from ...opencl.shapes import Shape, ShapeLike, as_shape
from ..record import Op
from .gathering import take


def _scatter_rows(x: Tensor, keys: Tensor, rows: int, are_distinct: bool) -> Tensor:
    """A matrix of `rows` rows, of which row keys[i] is the sum of the rows x[i]."""
    if are_distinct:
        return segment_sum(x, convert(keys, INT32), None, rows)
    return kernels.take_backward(x, 0, keys, IndexRule(rows), (rows, x.shape[1]))


scatter_rows = Op(
    "scatter_rows",
    _scatter_rows,
    {"x": lambda dy, keys, rows: kernels.take(dy, 0, keys, IndexRule(rows)), "keys": None},
    create_graph="linear",
    in_json=False,
)


def gather_nd(params: Tensor, indices: Indices) -> Tensor:
    """y[i] = params[tuple(indices[i])], where i is any place in all axes of `indices` but the last.

    It waits for the device, to refuse indices that are out of range.
    """
    expect_tensor("params", params)
    keys, rows, rest = _keys(as_coordinates(indices, params.driver), params.shape)
    return take(params.reshape(rows, *rest), 0, keys, IndexRule(rows))


def scatter_nd(indices: Indices, updates: Tensor, shape: ShapeLike) -> Tensor:
    """The reverse of `gather_nd`, into zeros of `shape`. Updates with equal indices are added."""
    expect_floats(updates=updates)
    keys, rows, rest = _keys(as_coordinates(indices, updates.driver), as_shape(shape))
    expect_shape("updates", updates, keys.shape + rest)
    y = scatter_rows(updates.reshape(keys.size, math.prod(rest)), keys.reshape(-1), rows, False)
    return y.reshape(as_shape(shape))


def _keys(indices: Tensor, shape: Shape) -> tuple[Tensor, int, Shape]:
    """The rows that the indices name, the number of all rows, and a row's shape."""
    if not indices.ndim or not 0 < indices.shape[-1] <= len(shape):
        raise ArgumentError(
            f"the last axis of the indices needs 1 to {len(shape)} entries, got shape {indices.shape}"
        )
    axes = indices.shape[-1]
    keys = keys_of(indices.reshape(indices.size // axes, axes), shape[:axes], "sizes")
    return keys.reshape(indices.shape[:-1]), math.prod(shape[:axes]), shape[axes:]
