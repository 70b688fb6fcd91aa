"""The steps that batch, layer, RMS, group and instance normalisation share."""

import math
from typing import NamedTuple, TypeAlias

from ...errors import ArgumentError, DTypeError
from ...opencl import Array, Shape, Tensor, compute_dtype
from ..cores.map import Map
from ..cores.map_reduce import add_up_terms
from ..launch import expect_floats, expect_tensor
from ..launch.primitive import Packed, perform
from ..reducing.moments import Moments, first_values
from ..reducing.reductions import reduced_shape

FILE = "norms/normalize.cl"

Into: TypeAlias = tuple[Tensor, Tensor] | None  # for the mean and the inverse deviation


class Statistics(NamedTuple):
    """Each broadcasts against the input."""

    mean: Tensor
    residue: Tensor  # the exact mean minus `mean`
    inverse_std: Tensor
    variance: Tensor


def statistics(
    x: Tensor, axes: tuple[int, ...], eps: float | Packed, centered: bool = True, into: Into = None
) -> Statistics:
    """Unless `centered`, the mean counts as 0."""
    shape, real = reduced_shape(x.shape, axes, keepdims=True), compute_dtype(x.dtype)
    variance = x._new(shape, real)
    if not centered:
        add_up_terms(FILE, "squared", (x,), axes, variance, divisor=math.prod(x.shape[axis] for axis in axes))
        return _finished(0, 0, variance, eps, into)
    relative_mean = x._new(shape, real)
    perform(Moments(axes), (x,), (relative_mean, variance))
    return _finished(relative_mean, first_values(x, axes), variance, eps, into)


def fixed_statistics(mean: Tensor, variance: Tensor, eps: float | Packed, into: Into = None) -> Statistics:
    """The mean is copied, since a later training call changes a running mean under the backward pass."""
    return _finished(0, mean, variance, eps, into)


def _finished(
    relative_mean: Tensor | int, first: Array | int, variance: Tensor, eps: float | Packed, into: Into
) -> Statistics:
    (mean, inverse_std), residue = into or (variance._new(), variance._new()), variance._new()
    Map(FILE, "finish_statistics")((relative_mean, first, variance, eps), mean, residue, inverse_std)
    return Statistics(mean, residue, inverse_std, variance)


def update_running(
    running_mean: Tensor,
    running_var: Tensor,
    mean: Tensor,
    variance: Tensor,
    momentum: float | Packed | Tensor,
    count: int,
) -> None:
    """Move towards the mean and the unbiased variance of `count` values, unless one is not finite."""
    running = running_mean, running_var
    news = mean._view(running_mean.shape), variance._view(running_mean.shape)
    Map(FILE, "running_statistics")((*running, *news, momentum, count / (count - 1)), *running)


def standardize(
    x: Tensor, found: Statistics, weight: Tensor | None, bias: Tensor | None, y: Tensor | None = None
) -> Tensor:
    y = x._new() if y is None else y
    gain, shift = 1 if weight is None else weight, 0 if bias is None else bias
    Map(FILE, "standardize")((x, found.mean, found.residue, found.inverse_std, gain, shift), y)
    return y


def two_sums(
    terms: str, inputs: tuple[Tensor, ...], axes: tuple[int, ...], divisor: int | None = None
) -> tuple[Tensor, Tensor]:
    """The results keep the axes, with size 1."""
    like = inputs[0]
    shape, real = reduced_shape(like.shape, axes, keepdims=True), compute_dtype(like.dtype)
    sums = like._new(shape, real), like._new(shape, real)
    add_up_terms(FILE, terms, inputs, axes, *sums, divisor=divisor)
    return sums


def viewed(tensor: Tensor | None, shape: Shape) -> Tensor | None:
    return None if tensor is None else tensor._view(shape)


def expect_channels(x: Tensor, least_axes: int = 2) -> None:
    expect_floats(x=x)
    if x.ndim < least_axes:
        raise ArgumentError(
            f"expected a (batch, channels, ...) input of {least_axes} or more axes, got shape {x.shape}"
        )


def expect_wide(x: Tensor, shape: Shape, reason: str, /, **tensors: Tensor | None) -> None:
    """Parameters and statistics have the dtype that `x` is computed in. x has `reason` for their shape."""
    real = compute_dtype(x.dtype)
    for name, tensor in tensors.items():
        if tensor is not None:
            expect_tensor(name, tensor)
            if tensor.dtype != real:
                expect_floats(x=x, **{name: tensor})
                raise DTypeError(f"{name} must be float32 when x is {x.dtype}, got {tensor.dtype}")
            if tensor.shape != shape:
                raise ArgumentError(
                    f"{name} must have shape {shape}, since x {x.shape} has {reason}, got {tensor.shape}"
                )


def expect_running(x: Tensor, shape: Shape, running_mean: Tensor | None, running_var: Tensor | None) -> None:
    if (running_mean is None) != (running_var is None):
        raise ArgumentError("give both running_mean and running_var, or neither")
    expect_per_channel(x, shape, running_mean=running_mean, running_var=running_var)


def expect_per_channel(x: Tensor, shape: Shape, /, **tensors: Tensor | None) -> None:
    expect_wide(x, shape, f"{shape[0]} channels" if len(shape) == 1 else "those features", **tensors)
