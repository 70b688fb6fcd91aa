"""Layers that regularise: dropout, noise and a penalty on activations."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from .. import functional as F
from .. import kernels
from ..errors import ArgumentError
from ..kernels.launch import expect_floats, one_of
from ..kernels.pointwise.random import check_probability
from ..opencl import Tensor
from ..ops.pointwise.regularizers import penalty
from .module import Module


class _Dropout(Module):
    _function: ClassVar[Callable[..., Any]]

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        check_probability(p)
        self.p, self.inplace = p, inplace

    def forward(self, x: Tensor) -> Any:
        return self._function(x, self.p, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(_Dropout):
    """In training, zeroes each element with probability `p` and scales the rest by 1 / (1 − p)."""

    _function = staticmethod(F.dropout)


class Dropout2d(_Dropout):
    """As Dropout, for whole maps of a (batch, channels, ...) input."""

    _function = staticmethod(F.dropout2d)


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


class Penalty(Module):
    """Returns its input. Backward adds the gradient of a penalty on it, as if the cost held that too.

    The penalty is weight · Σ|x| for "l1" and weight · Σx² / 2 for "l2", divided by the batch size.
    """

    def __init__(self, mode: str = "l1", weight: float = 0.01) -> None:
        self.mode, self.weight = one_of("mode", mode, ("l1", "l2")), float(weight)

    def forward(self, x: Tensor) -> Any:
        expect_floats(x=x)
        return penalty(x, self.mode, self.weight)

    def extra_repr(self) -> str:
        return f"mode={self.mode!r}, weight={self.weight}"
