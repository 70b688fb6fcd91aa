"""Pooling in one and two dimensions."""

import ctypes
from typing import Any, NamedTuple

from ..errors import ArgumentError
from ..kernels.launch import expect_floats, expect_shape
from ..kernels.movement.gather import gather
from ..kernels.spatial.pooling import expect_indices, pooling_axes
from ..kernels.spatial.taps import comparable, places_of_taps, taps_of_places
from ..kernels.spatial.windows import Axis, Sizes, as_planes
from ..opencl import INT32, Tensor
from ..opencl.shapes import Shape, ShapeLike, as_shape
from .api import IndexType, PoolingMode
from .call import ONE, ZERO, Call, decline_if, expect_usable
from .session import calling


def max_pool(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """MIOpen passes over NaN and −inf. So it searches a copy in which they are numbers, and we fetch."""
    expect_floats(x=x)
    pool = _pool_of(x, x.shape, (kernel_size, stride, padding, dilation), ceil_mode, PoolingMode.PoolingMax)
    taps = x._new(pool.outputs, INT32)
    pool.forward(comparable(x), taps, "max_pool")
    places = places_of_taps(taps, *pool.axes)
    return gather(as_planes(x), 1, as_planes(places))._view(pool.shape), places._view(pool.shape)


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
    expect_floats(dy=dy)
    shape, window = as_shape(input_shape), (kernel_size, stride, padding, dilation)
    pool = _pool_of(dy, shape, window, ceil_mode, PoolingMode.PoolingMax)
    expect_indices(indices, "max_pool")
    expect_shape("indices", indices, pool.shape)
    taps = taps_of_places(indices._view(pool.outputs), *pool.axes)
    return pool.backward(dy, taps, "max_pool_backward")._view(shape)


def avg_pool(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    expect_floats(x=x)
    mode = _average(count_include_pad, divisor_override)
    pool = _pool_of(x, x.shape, (kernel_size, stride, padding, 1), ceil_mode, mode)
    return pool.forward(x, None, "avg_pool")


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
    expect_floats(dy=dy)
    shape, mode = as_shape(input_shape), _average(count_include_pad, divisor_override)
    pool = _pool_of(dy, shape, (kernel_size, stride, padding, 1), ceil_mode, mode)
    return pool.backward(dy, None, "avg_pool_backward")._view(shape)


def _average(count_include_pad: bool, divisor_override: int | None) -> PoolingMode:
    if divisor_override == 0:
        raise ArgumentError("divisor_override must not be 0")
    decline_if(divisor_override is not None, "a divisor_override")
    return PoolingMode.PoolingAverageInclusive if count_include_pad else PoolingMode.PoolingAverage


class _Pool(NamedTuple):
    mode: PoolingMode
    axes: tuple[Axis, ...]  # two
    inputs: Shape  # with four axes, as is the next
    outputs: Shape
    shape: Shape  # of the caller's output

    def forward(self, x: Tensor, taps: Tensor | None, label: str) -> Tensor:
        y = x._new(self.outputs)
        with calling(x.driver, label) as call:
            inputs = self._describe(call), ONE, *call.reads(x._view(self.inputs))
            space = (False, None, 0) if taps is None else (True, call.output(taps), taps.nbytes)
            call.run("PoolingForward", *inputs, ZERO, *call.writes(y), *space)
        return y._view(self.shape)

    def backward(self, dy: Tensor, taps: Tensor | None, label: str) -> Tensor:
        expect_shape("dy", dy, self.shape)
        dx = dy._new(self.inputs)
        with calling(dy.driver, label) as call:
            # It asks for y and x, and reads neither.
            small, large = call.reads(dy._view(self.outputs)), call.writes(dx)
            inputs = self._describe(call), ONE, *small, *small, *large
            call.run("PoolingBackward", *inputs, ZERO, *large, call.input(taps))
        return dx

    def _describe(self, call: Call) -> ctypes.c_void_p:
        descriptor, (y, x) = call.descriptor("Pooling"), self.axes
        window = y.taps, x.taps, y.before, x.before, y.stride, x.stride
        call.set("Set2dPoolingDescriptor", descriptor, self.mode, *window)
        call.set("SetPoolingIndexType", descriptor, IndexType.IndexUint32)
        return descriptor


def _pool_of(like: Tensor, shape: Shape, window: Any, ceil_mode: bool, mode: PoolingMode) -> _Pool:
    axes = pooling_axes(shape, window, ceil_mode)
    expect_usable(like)
    decline_if(len(axes) == 3, "pooling in three dimensions")
    decline_if(any(axis.dilation > 1 for axis in axes), "dilated pooling")
    overhangs = any((a.outputs - 1) * a.stride + a.taps > a.before + a.size + a.after for a in axes)
    decline_if(overhangs, "windows that ceil_mode adds")
    outputs = shape[:2] + tuple(axis.outputs for axis in axes)
    y, x = (Axis(1, 1, 1, 1, 1, 0, 0), *axes)[-2:]
    return _Pool(mode, (y, x), (*shape[:2], y.size, x.size), (*shape[:2], y.outputs, x.outputs), outputs)
