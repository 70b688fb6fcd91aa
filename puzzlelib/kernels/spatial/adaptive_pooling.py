"""Average and max pooling of (batch, channels, *sizes) Tensors to a given size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import ArgumentError
from ...opencl.dtypes import INT32
from ...opencl.shapes import Shape, ShapeLike, as_shape
from ...opencl.tensor import MAX_ELEMENTS, Tensor
from ..cores.map_reduce import add_up
from ..launch import expect_floats, expect_shape, unrecorded
from ..launch.primitive import perform
from ..movement.gather import adds_in_rows, scatter_rows
from ..pointwise.elementwise import elementwise
from ..reducing.reductions import mean
from .pooling import expect_indices
from .resample.core import resample
from .resample.rules import Rule
from .windows import Sizes, as_planes, per_axis, spatial_rank

_MEAN, _MAXIMUM = Rule("adaptive"), Rule("adaptive", maximum=True)
_LARGE_WINDOW = 128  # elements


@unrecorded
def adaptive_avg_pool(x: Tensor, output_size: Sizes) -> Tensor:
    """The means of the windows that cut each plane into `output_size` nearly equal parts."""
    expect_floats(x=x)
    shape = _output_shape(x.shape, output_size)
    pairs = [(parts, size // parts) for size, parts in zip(x.shape[2:], shape[2:], strict=True)]
    blocks = x.shape[:2] + tuple(each for pair in pairs for each in pair)
    if math.prod(blocks[2:]) == math.prod(x.shape[2:]) and math.prod(blocks[3::2]) > _LARGE_WINDOW:
        # Equal windows are a plain reduction, which is at its best when they are large, whatever their shape.
        return mean(x._view(blocks), tuple(range(3, len(blocks), 2)))
    y = x._new(shape)
    if math.prod(shape[2:]) == 1:
        perform(GlobalAverage(), (x,), (y,))
    else:
        _pool("adaptive_avg_pool", _MEAN, x, y)
    return y


class GlobalAverage(NamedTuple):
    """The Primitive that reads x and writes the mean of each plane."""

    channels_last: bool = False  # how x lies in memory

    def run(self, reads: Sequence[Tensor], writes: Sequence[Tensor]) -> None:
        (x,), (y,) = reads, writes
        if self.channels_last:
            add_up(x._view((x.shape[0], math.prod(x.shape[2:]), x.shape[1])), (1,), y, x.dtype, "mean")
        else:
            _pool("adaptive_avg_pool", _MEAN, x, y)


@unrecorded
def adaptive_avg_pool_backward(dy: Tensor, input_shape: ShapeLike) -> Tensor:
    """The gradient of `adaptive_avg_pool`."""
    dx = _new_gradient(dy, input_shape)
    if math.prod(dy.shape[2:]) == 1:
        elementwise("divide", dy, math.prod(dx.shape[2:]), out=dx)
    else:
        _pool("adaptive_avg_pool_backward", _MEAN, dx, dy, backward=True)
    return dx


@unrecorded
def adaptive_max_pool(x: Tensor, output_size: Sizes) -> tuple[Tensor, Tensor]:
    """The maxima of the windows of `adaptive_avg_pool`, and their positions within the plane as int32."""
    expect_floats(x=x)
    shape = _output_shape(x.shape, output_size)
    y, indices = x._new(shape), x._new(shape, INT32)
    _pool("adaptive_max_pool", _MAXIMUM, x, y, indices)
    return y, indices


@unrecorded
def adaptive_max_pool_backward(dy: Tensor, indices: Tensor, input_shape: ShapeLike) -> Tensor:
    """The gradient of `adaptive_max_pool`, given the positions that it returned."""
    dx = _new_gradient(dy, input_shape)
    expect_indices(indices, "adaptive_max_pool")
    expect_shape("indices", indices, dy.shape)
    if adds_in_rows(dy, math.prod(dy.shape[2:])):
        scatter_rows(as_planes(dy), indices, as_planes(dx), adds=True)
    else:
        _pool("adaptive_max_pool_backward", _MAXIMUM, dx, dy, indices, backward=True)
    return dx


def _pool(
    label: str, rule: Rule, x: Tensor, y: Tensor, indices: Tensor | None = None, backward: bool = False
) -> None:
    """Inner axes that are pooled whole count as one, whose long rows fill the vectors."""
    while y.ndim > 3 and y.shape[-2:] == (1, 1):
        x, y = x._view((*x.shape[:-2], x.shape[-2] * x.shape[-1])), y._view(y.shape[:-1])
    source, result = (y, x) if backward else (x, y)
    resample(label, rule, source, result, indices, backward=backward)


def _output_shape(shape: Shape, output_size: Sizes) -> Shape:
    sizes = per_axis("output_size", output_size, spatial_rank(shape))
    if not all(
        0 < size * parts <= MAX_ELEMENTS - max(size, parts)
        for size, parts in zip(shape[2:], sizes, strict=True)
    ):
        raise ArgumentError(f"cannot pool planes of size {shape[2:]} to {sizes}")
    return shape[:2] + sizes


def _new_gradient(dy: Tensor, input_shape: ShapeLike) -> Tensor:
    expect_floats(dy=dy)
    shape = as_shape(input_shape)
    if spatial_rank(shape) != dy.ndim - 2 or _output_shape(shape, dy.shape[2:]) != dy.shape:
        raise ArgumentError(f"dy of shape {dy.shape} is not a pooling of shape {shape}")
    return dy._new(shape)
