"""Random numbers."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ...errors import ArgumentError
from ...kernels.pointwise import random, sampling
from ...kernels.pointwise.elementwise import assign, integer_limits
from ...opencl import BOOL, Tensor, compute_dtype, is_float
from ..arguments import expect_float
from ..formulas import Formula, call, where
from ..memory import theirs
from ..registry import on_their_tensors, operator
from ..transfers import copy_


def _seeded(function: Callable[..., Any]) -> Callable[..., Any]:
    """A generator, which lives on the host, gives the seed of the call's stream."""

    def kernel(*args: Any, generator: Any = None, **kwargs: Any) -> Any:
        if generator is None:
            return function(*args, **kwargs)
        seed = int(torch.randint(2**63 - 1, (), generator=generator, device="cpu"))
        with random.drawing_from(random.Stream(seed, 0)):
            return function(*args, **kwargs)

    return kernel


def _fills(*names: str) -> Callable[[Any], Any]:
    return lambda function: operator(*names, writes=(0,))(_seeded(function))


def _fractions(x: Tensor) -> Tensor:
    return sampling.rand(x.shape, compute_dtype(x.dtype) if is_float(x.dtype) else "float32")


_STRETCHED = Formula(lambda share, low, width: low + share * width)
_BELOW = Formula(lambda share, p: share < p)
# 1 − share is above 0, so its logarithm is finite.
_EXPONENTIAL = Formula(lambda share, rate: -call("log1p", -where(share == 0, 2.0**-25, share)) / rate)


@_fills("uniform_")
def uniform_(x: Tensor, low: float = 0.0, high: float = 1.0) -> None:
    if not low <= high:
        raise ArgumentError("the range is empty")
    _STRETCHED.on(x.dtype, sampling.rand(x.shape, x.dtype), low, high - low, out=x)


@_fills("normal_")
def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0) -> None:
    random.fill_normal(x, mean, std)


@_fills("bernoulli_")
def bernoulli_(x: Tensor, p: Any = 0.5) -> None:
    if isinstance(p, Tensor):
        p = p.broadcast_to(x.shape)
    else:
        random.check_probability(p)
    shares = _fractions(x)
    _BELOW.on(shares.dtype, shares, p, out=x)


@_fills("exponential_")
def exponential_(x: Tensor, rate: float = 1.0) -> None:
    if not rate > 0:
        raise ArgumentError("the rate must be above 0")
    _EXPONENTIAL.on(x.dtype, _fractions(expect_float(x)), rate, out=x)


_CAUCHY = Formula(lambda share, median, width: median + width * call("tan", math.pi * (share - 0.5)))
_GEOMETRIC = Formula(lambda share, p: call("floor", call("log1p", -share) / call("log1p", -p)) + 1)
_EXP = Formula(lambda x: call("exp", x))


@_fills("cauchy_")
def cauchy_(x: Tensor, median: float = 0.0, width: float = 1.0) -> None:
    if not width > 0:
        raise ArgumentError("sigma must be above 0")
    _CAUCHY.on(x.dtype, _fractions(expect_float(x)), median, width, out=x)


@_fills("geometric_")
def geometric_(x: Tensor, p: float) -> None:
    if not 0 < p < 1:
        raise ArgumentError("p must lie between 0 and 1")
    shares = _fractions(x)
    _GEOMETRIC.on(shares.dtype, shares, p, out=x)


@_fills("log_normal_")
def log_normal_(x: Tensor, mean: float = 1.0, std: float = 2.0) -> None:
    if not std > 0:
        raise ArgumentError("std must be above 0")
    _EXP.on(x.dtype, random.fill_normal(x._new(dtype=compute_dtype(expect_float(x).dtype)), mean, std), out=x)


@on_their_tensors("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def normal(mean: Any, std: Any = 1.0, generator: Any = None) -> Any:
    tensors = [each for each in (mean, std) if isinstance(each, torch.Tensor)]
    if not (bool((std >= 0).all()) if isinstance(std, torch.Tensor) else std >= 0):
        raise RuntimeError("normal expects std >= 0.0")
    draws = tensors[0].new_empty(torch.broadcast_shapes(*(each.shape for each in tensors)))
    return draws.normal_(generator=generator).mul_(std).add_(mean)


@on_their_tensors("rrelu_with_noise")
def rrelu(
    x: Any, noise: Any, low: Any = 1 / 8, high: Any = 1 / 3, training: bool = False, generator: Any = None
) -> Any:
    if not training:
        return torch.nn.functional.leaky_relu(x, (low + high) / 2)
    return x * noise.uniform_(low, high, generator=generator).masked_fill_(x > 0, 1)


on_their_tensors("rrelu_with_noise_")(lambda x, *args: x.copy_(rrelu(x, *args)))


def _most(x: Tensor) -> int:
    """The end of the integers that its type holds without a gap."""
    if is_float(x.dtype):
        return int(2 / torch.finfo(getattr(torch, x.dtype.name)).eps) + 1
    return 2 if x.dtype == BOOL else integer_limits(x.dtype)[1] + 1


@_fills("random_.from")
def integers_between_(x: Tensor, low: int, high: int | None) -> None:
    high = _most(x) if high is None else high
    if not is_float(x.dtype) and (high > _most(x) or low < (0 if x.dtype.kind != "i" else -_most(x))):
        raise ArgumentError(f"the range does not fit into {x.dtype}")
    assign(x, sampling.randint(low, high, x.shape))


@_fills("random_.to", "random_.default")
def integers_below_(x: Tensor, high: int | None = None) -> None:
    integers_between_(x, 0, high)


def _rows(weights: Tensor) -> Tensor:
    if weights.ndim > 2:
        raise ArgumentError("the weights have more than two axes")
    return weights


@on_their_tensors("randperm.generator_out")
@_seeded
def randperm(count: int, *, out: torch.Tensor) -> torch.Tensor:
    return copy_(out.resize_(count), theirs(sampling.randperm(count)))


operator("multinomial")(
    _seeded(lambda x, count, replacement=False: sampling.multinomial(_rows(x), count, replacement))
)
