"""Layers that regularise: dropout, noise and a penalty on activations."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import kernels
from ..autograd import Context, Function
from ..errors import ArgumentError
from ..kernels.launch import expect_floats, one_of
from ..kernels.pointwise.elementwise import convert
from ..kernels.pointwise.functions import float_function
from ..kernels.pointwise.random import check_probability
from ..opencl import Tensor
from ..opencl.recording import state
from .module import Module


class _Drop(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, p: float, kernel: Callable[..., Any], gradient: Any) -> Any:
        ctx.p, ctx.gradient = p, gradient
        y, ctx.stream = kernel(x, p)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Any:
        return ctx.gradient(dy, ctx.p, ctx.stream)


class _Dropout(Module):
    _kernels: tuple[Callable[..., Any], ...]

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        check_probability(p)
        self.p, self.inplace = p, inplace

    def forward(self, x: Tensor) -> Any:
        return _Drop.apply(x, self.p, *self._kernels) if self.training and self.p else x

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(_Dropout):
    """In training, zeroes each element with probability `p` and scales the rest by 1 / (1 − p)."""

    _kernels = kernels.dropout, kernels.dropout_backward


class Dropout2d(_Dropout):
    """As Dropout, for whole maps of a (batch, channels, ...) input."""

    _kernels = kernels.dropout2d, kernels.dropout2d_backward


class NoiseInjector(Module):
    """In training, adds noise or, with mode="mul", multiplies by it.

    `params` is (low, high) of "uniform" noise, or (mean, deviation) of "gaussian" noise.
    """

    def __init__(
        self, mode: str = "add", noisetype: str = "uniform", params: Sequence[float] = (0.0, 1.0)
    ) -> None:
        self.mode = one_of("mode", mode, ("add", "mul"))
        self.noisetype = one_of("noisetype", noisetype, ("uniform", "gaussian"))
        self.params = tuple(params) if isinstance(params, Sequence) else ()
        if len(self.params) != 2 or not self.params[1] >= (self.params[0] if noisetype == "uniform" else 0):
            raise ArgumentError(f"params is (low, high) or (mean, deviation), got {params!r} for {noisetype}")

    def forward(self, x: Tensor) -> Tensor:
        expect_floats(x=x)
        if not self.training:
            return x
        fill = kernels.fill_uniform if self.noisetype == "uniform" else kernels.fill_normal
        noise = fill(x._new(), *self.params)
        return x + noise if self.mode == "add" else x * noise

    def extra_repr(self) -> str:
        return f"mode={self.mode!r}, noisetype={self.noisetype!r}, params={self.params}"


class Penalize(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, mode: str, weight: float) -> Tensor:
        ctx.x, ctx.mode, ctx.factor = x, mode, weight / max(x.shape[0] if x.shape else 1, 1)
        return x

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        if state.loss_scale is not None:  # which dy carries
            factor = state.loss_scale * ctx.factor
            slope = ctx.x if ctx.mode == "l2" else float_function("add_sign", 0, ctx.x, 1)
            return convert(dy + factor * slope, dy.dtype)
        if ctx.mode == "l1":
            return float_function("add_sign", dy, ctx.x, ctx.factor)
        return kernels.add_scaled(dy, ctx.x, beta=ctx.factor)


class Penalty(Module):
    """Returns its input. Backward adds the gradient of a penalty on it, as if the cost held that too.

    The penalty is weight · Σ|x| for "l1" and weight · Σx² / 2 for "l2", divided by the batch size.
    """

    def __init__(self, mode: str = "l1", weight: float = 0.01) -> None:
        self.mode, self.weight = one_of("mode", mode, ("l1", "l2")), float(weight)

    def forward(self, x: Tensor) -> Any:
        expect_floats(x=x)
        return Penalize.apply(x, self.mode, self.weight)

    def extra_repr(self) -> str:
        return f"mode={self.mode!r}, weight={self.weight}"
