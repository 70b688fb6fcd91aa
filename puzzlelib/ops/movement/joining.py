"""Joining, splitting and repeating of Tensors."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from ... import kernels
from ...autograd import Context
from ...autograd.higher_order import PastCall
from ...errors import ArgumentError
from ...kernels.launch import expect_tensor
from ...kernels.movement.joining import interleaved, listed, tiled
from ...opencl.dispatch_cache import cached
from ...opencl.shapes import Shape, ShapeLike, as_integers, as_shape, pad_shape, resolve_axis
from ...opencl.tensor import Tensor
from ..operands import sum_to
from ..record import Op, operation


@cached
def _joined(axis: int, *tensors: Tensor) -> Tensor:
    return kernels.concatenate(tensors, axis)


@cached
def _parts(x: Tensor, sizes: Sequence[int], axis: int) -> tuple[Tensor, ...]:
    return tuple(kernels.split(x, sizes, axis))


@operation(operands=0, dtype_rule="promoted")
def concat(ctx: Context, axis: int = 0, *tensors: Tensor) -> Tensor:
    joined = _joined(axis, *tensors)
    ctx.axis, ctx.sizes = axis, [x.shape[axis] for x in tensors]
    return joined


@concat.derivative
def _(ctx: Context, dy: Tensor) -> list[Tensor | None]:
    return [None, *_parts(dy, ctx.sizes, ctx.axis)]


@concat.recorded_derivative
def _(call: PastCall, dy: Tensor) -> list[Tensor | None]:
    return [None, *split_with_sizes.apply(dy, call.ctx.sizes, call.ctx.axis)]


@operation(operands=0)
def depth_concat(ctx: Context, *tensors: Tensor) -> Tensor:
    ctx.shapes = [x.shape for x in tensors]
    return kernels.depth_concat(tensors)


@depth_concat.derivative
def _(ctx: Context, dy: Tensor) -> list[Tensor]:
    return kernels.depth_split(dy, ctx.shapes)


def cat(tensors: Iterable[Tensor], axis: int = 0) -> Tensor:
    """Join Tensors along an axis that they have."""
    return concat(axis, *listed(tensors))


def stack(tensors: Iterable[Tensor], axis: int = 0) -> Tensor:
    """Join Tensors of one shape along a new axis."""
    parts = listed(tensors)
    shape = parts[0].shape
    if any(part.shape != shape for part in parts):
        raise ArgumentError(f"only equal shapes can be stacked, got {', '.join(str(x.shape) for x in parts)}")
    axis = resolve_axis(axis, (*shape, 1))
    return cat((part.reshape((*shape[:axis], 1, *shape[axis:])) for part in parts), axis)


@operation(dtype_rule="promoted")
def split_with_sizes(ctx: Context, x: Tensor, sizes: Sequence[int], axis: int = 0) -> tuple[Tensor, ...]:
    ctx.axis = axis
    return _parts(x, sizes, axis)


@split_with_sizes.derivative
def _(ctx: Context, *dys: Tensor) -> Tensor:
    return _joined(ctx.axis, *dys)


@split_with_sizes.recorded_derivative
def _(call: PastCall, *dys: Tensor) -> Tensor:
    return concat(call.ctx.axis, *dys)


def split(x: Tensor, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """As numpy.split: into so many equal parts, or at these places. The parts are copies."""
    expect_tensor("x", x)
    if isinstance(indices_or_sections, np.ndarray):
        indices_or_sections = indices_or_sections.tolist()
    size, numbers = x.shape[resolve_axis(axis, x.shape)], as_integers(indices_or_sections, "the sections")
    if isinstance(indices_or_sections, Sequence):
        cuts = 0, *(slice(place).indices(size)[1] for place in numbers), size
        sizes = [end - start for start, end in itertools.pairwise(cuts)]
        if min(sizes) < 0:
            raise ArgumentError(f"the places of the cuts must not decrease, got {numbers}")
    elif numbers[0] < 1 or size % numbers[0]:
        raise ArgumentError(f"axis {axis} of shape {x.shape} does not split into {numbers[0]} equal parts")
    else:
        sizes = [size // numbers[0]] * numbers[0]
    return list(split_with_sizes.apply(x, sizes, axis))


def _tile_backward(dy: Tensor, x_shape: Shape, reps: Shape) -> Tensor:
    shape = pad_shape(x_shape, dy.ndim)
    copies = dy._view(interleaved(pad_shape(reps, dy.ndim), shape))
    return sum_to(copies, interleaved((1,) * dy.ndim, shape))._view(x_shape)


tiling = Op(
    "tile",
    lambda x, reps: tiled(x, reps),
    {"x": _tile_backward},
    dtype_rule="promoted",
    create_graph="linear",
)


@tiling.entry
def tile(x: Tensor, reps: ShapeLike) -> Tensor:
    """As numpy.tile: the whole of x, so many times along each of the last axes."""
    expect_tensor("x", x)
    y: Tensor = tiling.apply(x, as_shape(reps))
    return y
