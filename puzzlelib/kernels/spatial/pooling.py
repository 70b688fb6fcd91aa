"""Max and average pooling of (batch, channels, *sizes) Tensors in 1 to 3 dimensions, by PyTorch's rules."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ...errors import ArgumentError, DTypeError
from ...opencl import Target, Tensor
from ...opencl.dispatch_cache import cached
from ...opencl.dtypes import C_NAMES, INT32, NARROW_FLOATS, UINT8, DType
from ...opencl.shapes import Shape, ShapeLike, as_shape
from ..cores.tasks import groups_for
from ..launch import (
    Launch,
    ceil_div,
    expect_floats,
    expect_shape,
    expect_tensor,
    make_kernel,
    pack,
    planned,
    unrecorded,
    vec_size_for,
)
from ..launch.primitive import perform
from .windows import Axis, Sizes, hashable, per_axis, slide, spatial_rank, xyz

Window: TypeAlias = tuple[Sizes, Sizes | None, Sizes, Sizes]  # kernel size, stride, padding and dilation

_PLANES = 4  # of one work-item


@unrecorded
@cached
def max_pool(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """Each window's maximum, and its position within its plane as int32. NaN is the largest value."""
    return _max_pool(x, (kernel_size, stride, padding, dilation), ceil_mode, INT32)


@cached
def max_pool_for_backward(x: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    """With all arguments of `max_pool`, and positions that only `max_pool_backward` understands.

    Beside 16-bit floats they are bytes where those suffice, since int32 would be twice the result's size.
    """
    expect_floats(x=x)
    rank = spatial_rank(x.shape)
    axes = zip(
        per_axis("kernel_size", arguments[0], rank), per_axis("dilation", arguments[3], rank), strict=True
    )
    is_small = x.dtype in NARROW_FLOATS and math.prod((taps - 1) * gap + 1 for taps, gap in axes) < 256
    return _max_pool(x, arguments[:4], arguments[4], UINT8 if is_small else INT32)


def _max_pool(x: Tensor, window: Any, ceil_mode: bool, choice: DType) -> tuple[Tensor, Tensor]:
    expect_floats(x=x)
    pool = Pool(hashable(window), ceil_mode)
    shape = pool.output_shape(x.shape)
    y, indices = x._new(shape), x._new(shape, choice)
    perform(pool, (x,), (y, indices))
    return y, indices


@unrecorded
@cached
def max_pool_backward(
    dy: Tensor,
    indices: Tensor,
    input_shape: ShapeLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The gradient of `max_pool`, given the positions that it returned."""
    expect_floats(dy=dy)
    if not (dy.dtype in NARROW_FLOATS and getattr(indices, "dtype", None) == UINT8):
        expect_indices(indices, "max_pool")
    dx = dy._new(as_shape(input_shape))
    pool = Pool(hashable((kernel_size, stride, padding, dilation)), ceil_mode, is_backward=True)
    expect_shape("dy", dy, pool.output_shape(dx.shape))
    expect_shape("indices", indices, dy.shape)
    perform(pool, (dy, indices), (dx,))
    return dx


@unrecorded
@cached
def avg_pool(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Each window's mean."""
    expect_floats(x=x)
    average = Average(count_include_pad, divisor_override)
    pool = Pool(hashable((kernel_size, stride, padding, 1)), ceil_mode, average)
    y = x._new(pool.output_shape(x.shape))
    perform(pool, (x,), (y, None))
    return y


@unrecorded
@cached
def avg_pool_backward(
    dy: Tensor,
    input_shape: ShapeLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The gradient of `avg_pool`."""
    expect_floats(dy=dy)
    dx, average = dy._new(as_shape(input_shape)), Average(count_include_pad, divisor_override)
    pool = Pool(hashable((kernel_size, stride, padding, 1)), ceil_mode, average, is_backward=True)
    expect_shape("dy", dy, pool.output_shape(dx.shape))
    perform(pool, (dy, None), (dx,))
    return dx


def expect_indices(indices: Tensor, forward: str) -> None:
    expect_tensor("indices", indices)
    if indices.dtype != INT32:
        raise DTypeError(f"indices must be int32, as {forward} returns them, got {indices.dtype}")


class Average(NamedTuple):
    count_include_pad: bool
    divisor_override: int | None


class Pool(NamedTuple):
    """The Primitive that reads x and writes (y, indices), or that reads (dy, indices) and writes dx."""

    window: Window
    ceil_mode: bool
    average: Average | None = None  # which has no indices
    is_backward: bool = False
    channels_last: bool = False  # how all of them lie in memory. Their shapes are the same either way

    def output_shape(self, shape: Shape) -> Shape:
        if self.average and self.average.divisor_override == 0:
            raise ArgumentError("divisor_override must not be 0")
        return shape[:2] + tuple(axis.outputs for axis in pooling_axes(shape, self.window, self.ceil_mode))

    def run(self, reads: Sequence[Any], writes: Sequence[Any]) -> None:
        x, indices = (writes[0], reads[1]) if self.is_backward else (reads[0], writes[1])
        launch = _plan(x.driver.runtime.target, x.dtype, x.shape, self, getattr(indices, "dtype", INT32))
        launch(*reads, *writes, writes=tuple(each for each in writes if each is not None))


def pooling_axes(shape: Shape, window: Window, ceil_mode: bool) -> tuple[Axis, ...]:
    kernel, stride, padding, dilation = window
    spatial_rank(shape)
    axes = slide(
        shape[2:], kernel, kernel if stride is None else stride, padding, dilation, ceil_mode=ceil_mode
    )
    if any(2 * max(axis.before, axis.after) > axis.taps for axis in axes):
        raise ArgumentError(f"padding {padding} is more than half of the kernel size {kernel}")
    return axes


@planned
def _plan(target: Target, dtype: DType, shape: Shape, pool: Pool, choice: DType) -> Launch:
    axes, average = pooling_axes(shape, pool.window, pool.ceil_mode), pool.average
    outputs = tuple(axis.outputs for axis in axes)
    x, y, z = xyz(axes)
    padded = average is not None and average.count_include_pad
    extents = [
        {"size": a.size, "outputs": a.outputs, "before": a.before}
        | {"counted_from": -a.before * padded, "counted_to": a.size + a.after * padded}
        for a in (x, y, z)
    ]
    constants: dict[str, Any] = {
        f"WINDOW_{i}": f"{a.taps}, {a.stride}, {a.dilation}, {_cell(a)}" for i, a in enumerate((x, y, z))
    }
    planes, channels = shape[0] * shape[1], shape[1]
    vec_size = vec_size_for(target, dtype, on_gpu=4 if pool.channels_last else 1)
    constants |= {"MAXIMUM": not average, "CHOICE": C_NAMES[choice]}
    if pool.channels_last:
        file, layers = "spatial/pooling_channels_last.cl", shape[0]
        constants["WHOLE_VECTORS"] = channels % vec_size == 0
        grid = ceil_div(channels, vec_size), *(a.size if pool.is_backward else a.outputs for a in (x, y, z))
    else:
        file, layers = "spatial/pooling.cl", ceil_div(planes, _PLANES)
        constants["PLANES"] = _PLANES
        grid = _planar_grid(x, y, z, vec_size, pool.is_backward)

    function = "pool_backward" if pool.is_backward else "pool"
    label = f"{'avg' if average else 'max'}_{function}"
    kernel = make_kernel(target, (file,), function, dtype, vec_size=vec_size, label=label, **constants)
    items, divisor = math.prod(grid) * layers, (average and average.divisor_override) or 0
    sizes = {"planes": planes, "channels": channels, "pixels": math.prod(shape[2:]), "items": items}
    pooling = pack(
        kernel, "Pooling", axis=extents, positions=math.prod(outputs), divisor=divisor, extent=grid, **sizes
    )
    return Launch(kernel, groups_for(target, items), pooling)


def _planar_grid(x: Axis, y: Axis, z: Axis, vec_size: int, is_backward: bool) -> Shape:
    if not is_backward:
        return 1, ceil_div(x.outputs, vec_size), y.outputs, z.outputs
    vectors, rows = ceil_div(x.before + x.size, x.stride * vec_size), ceil_div(y.before + y.size, _cell(y))
    return x.stride // _cell(x), vectors, rows, z.size


def _cell(axis: Axis) -> int:
    """At stride 2, a work-item of the backward pass does both phases."""
    return 2 if axis.stride == 2 else 1
