"""Activations and softmax. `inplace` is a hint: use the result, and do not count on the input changing."""

import math

from numpy.typing import DTypeLike

from ..autograd.precision import at_least_float32
from ..errors import ArgumentError
from ..kernels.launch import expect_floats, expect_tensor
from ..opencl import Tensor
from ..opencl.dtypes import as_dtype
from ..opencl.shapes import resolve_axis
from ..ops import reducing
from ..ops.movement.joining import split
from ..ops.pointwise import activations, functions
from ..ops.pointwise.arithmetic import clip, where
from .arguments import as_axis, as_type


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0). Here and elsewhere `inplace` is a hint: use the result, as the input may stay as it is."""
    return functions.relu(input)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x limited to the range from 0 to 6."""
    return functions.hardtanh(input, 0.0, 6.0)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """x limited to the range from `min_val` to `max_val`."""
    if not min_val <= max_val:
        raise ArgumentError(f"min_val={min_val} is not below max_val={max_val}")
    return functions.hardtanh(input, min_val, max_val)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, else negative_slope · x."""
    return functions.leaky_relu(input, negative_slope)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a Tensor of slopes: one, or one for each channel of (batch, channels, ...)."""
    return functions.prelu(input, weight)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, else alpha · (exp(x) − 1)."""
    return functions.elu(input, alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """1.0507 · elu(x, 1.6733), which keeps a mean of 0 and a variance of 1."""
    return activations.selu(input)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, else alpha · (exp(x / alpha) − 1), for an `alpha` above 0."""
    check_celu(alpha)
    if alpha == 1:
        return functions.elu(input)
    expect_floats(x=input)
    return as_type(activations.selu(at_least_float32(input) / alpha, 1.0, alpha), input.dtype)


def check_celu(alpha: float) -> None:
    if not alpha > 0:
        raise ArgumentError(f"alpha must be above 0, got {alpha}")


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x · Φ(x), with Φ the normal distribution function or, with approximate="tanh", its estimate."""
    if approximate == "none":
        return functions.gelu(input)
    check_gelu(approximate)
    return functions.tanh_gelu(input)


def check_gelu(approximate: str) -> None:
    if approximate not in ("none", "tanh"):
        raise ArgumentError(f"approximate is 'none' or 'tanh', got {approximate!r}")


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x · sigmoid(x)."""
    return functions.silu(input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x · tanh(softplus(x))."""
    return activations.mish(input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x · hardsigmoid(x)."""
    return activations.hardswish(input)


def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + exp(−x))."""
    return functions.sigmoid(input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """x / 6 + 1 / 2, limited to the range from 0 to 1."""
    return activations.hardsigmoid(input)


def logsigmoid(input: Tensor) -> Tensor:
    """log sigmoid(x), which is finite for any finite x."""
    return functions.softplus(input, -1.0, math.inf)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return functions.tanh(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta · x)) / beta, and x itself where beta · x is above `threshold`."""
    return functions.softplus(input, beta, threshold)


def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    expect_floats(x=input)
    return input / (1 + abs(input))


def tanhshrink(input: Tensor) -> Tensor:
    """x − tanh(x)."""
    expect_floats(x=input)
    return input - functions.tanh(input)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where |x| is at most `lambd`, else x."""
    expect_floats(x=input)
    return where(abs(input) <= lambd, 0, input)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """x moved towards 0 by `lambd`, and no further than 0."""
    expect_floats(x=input)
    check_softshrink(lambd)
    return input - clip(input, -lambd, lambd)


def check_softshrink(lambd: float) -> None:
    if not lambd >= 0:
        raise ArgumentError(f"lambd must not be negative, got {lambd}")


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`value` where x is at most `threshold`, else x."""
    expect_floats(x=input)
    return where(input <= threshold, value, input)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """a · sigmoid(b), where a and b are the two halves of x along `dim`."""
    expect_floats(x=input)
    value, gate = split(input, 2, resolve_axis(as_axis(dim), input.shape))
    return value * functions.sigmoid(gate)


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """exp(x), scaled to sum to 1 along `dim`, which must be given. x is first converted to `dtype`."""
    return reducing.softmax(input if dtype is None else _converted(input, dtype), as_axis(dim))


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that would round to 0."""
    return reducing.log_softmax(input if dtype is None else _converted(input, dtype), as_axis(dim))


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """`softmax` of −x."""
    expect_tensor("x", input)
    return softmax(-(input if dtype is None else _converted(input, dtype)), dim)


def _converted(x: Tensor, dtype: DTypeLike) -> Tensor:
    expect_tensor("x", x)
    return as_type(x, as_dtype(dtype))
