"""Softmax."""

from ..kernels.launch import expect_floats, expect_shape
from ..kernels.movement.gather import around
from ..opencl import Tensor
from ..opencl.shapes import resolve_axis
from .call import ONE, ZERO, expect_usable
from .session import calling


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    expect_floats(x=x)
    channels = _as_channels(x, axis)
    y = channels._new()
    with calling(x.driver, "softmax") as call:
        call.run("SoftmaxForward", ONE, *call.reads(channels), ZERO, *call.writes(y))
    return y._view(x.shape)


def softmax_backward(dy: Tensor, y: Tensor, axis: int = -1) -> Tensor:
    expect_floats(dy=dy, y=y)
    expect_shape("dy", dy, y.shape)
    output, gradient = _as_channels(y, axis), _as_channels(dy, axis)
    dx = output._new()
    with calling(y.driver, "softmax_backward") as call:
        call.run("SoftmaxBackward", ONE, *call.reads(output), *call.reads(gradient), ZERO, *call.writes(dx))
    return dx._view(y.shape)


def _as_channels(x: Tensor, axis: int) -> Tensor:
    shape = around(x.shape, resolve_axis(axis, x.shape))
    expect_usable(x)
    return x._view((*shape, 1))
