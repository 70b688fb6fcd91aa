"""Recorded sums, means and extremes."""

import math

from ..kernels.pointwise.elementwise import assign, elementwise
from ..kernels.reducing.reductions import extreme, mean, reduced_shape, total
from ..opencl.dtypes import compute_dtype
from ..opencl.shapes import Axes, resolve_axes
from ..opencl.tensor import Tensor
from .function import Context, Function


class Sum(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
        ctx.shape, ctx.axes = x.shape, resolve_axes(axis, x.shape)
        return total(x, axis, keepdims)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        dx = dy._new(ctx.shape)
        assign(dx, dy._view(reduced_shape(ctx.shape, ctx.axes, keepdims=True)))
        return dx


class Mean(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
        ctx.shape, ctx.axes = x.shape, resolve_axes(axis, x.shape)
        return mean(x, axis, keepdims)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        dy, count = (
            dy._view(reduced_shape(ctx.shape, ctx.axes, True)),
            math.prod(ctx.shape[a] for a in ctx.axes),
        )
        return elementwise("divide", dy, count, out=dy._new(ctx.shape))


class Extreme(Function):
    """Equal extremes share the gradient, as in torch.amax."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, axis: Axes, keepdims: bool, name: str) -> Tensor:
        y = extreme(name, x, axis, keepdims)
        ctx.axes = resolve_axes(axis, x.shape)
        ctx.x, ctx.y = x, y._view(reduced_shape(x.shape, ctx.axes, keepdims=True))
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        chosen = elementwise("is_extreme", ctx.x, ctx.y)
        count = total(chosen, ctx.axes, keepdims=True, dtype=compute_dtype(chosen.dtype))
        return elementwise("extreme_backward", dy._view(count.shape), chosen, count, out=chosen)
