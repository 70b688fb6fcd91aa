"""Softmax layers."""

from typing import Any

from .. import dispatch, kernels
from ..autograd import Context, Function
from ..opencl import Tensor
from ..opencl.shapes import as_integers
from .module import Module


class ToShares(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, axis: int) -> Tensor:
        y = dispatch.softmax(x, axis)
        ctx.y, ctx.axis = y, axis
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dispatch.softmax_backward(dy, ctx.y, ctx.axis)


class ToLogShares(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, axis: int) -> Tensor:
        y = kernels.log_softmax(x, axis)
        ctx.y, ctx.axis = y, axis
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return kernels.log_softmax_backward(dy, ctx.y, ctx.axis)


class _AlongAxis(Module):
    def __init__(self, dim: int) -> None:
        (self.dim,) = as_integers([dim], "dim")

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Softmax(_AlongAxis):
    """y = exp(x), scaled to sum to 1 along the axis `dim`."""

    def forward(self, x: Tensor) -> Any:
        return ToShares.apply(x, self.dim)


class LogSoftmax(_AlongAxis):
    """The logarithm of Softmax, which stays finite where that would round to 0."""

    def forward(self, x: Tensor) -> Any:
        return ToLogShares.apply(x, self.dim)
