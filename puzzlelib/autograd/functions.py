"""Recorded element-wise functions, with broadcasting. Those of floats turn integers into float32."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..errors import ArgumentError, DTypeError
from ..kernels.cores.map import Map
from ..kernels.launch import expect_tensor
from ..kernels.pointwise.elementwise import elementwise
from ..kernels.pointwise.functions import float_function
from ..opencl.dtypes import BOOL, FLOAT16, Number
from ..opencl.tensor import Operand, Tensor
from .arithmetic import Binary, as_operands, sum_to
from .function import Context, Function

# Their gradients follow from the output, which the next layer usually keeps anyway.
_FROM_OUTPUT = frozenset({"exp", "sqrt", "rsqrt", "tanh", "sigmoid", "hardtanh"})


class Unary(Function):
    """`name` and `name_backward` of functions.cl, for one Tensor and some settings."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, name: str, *settings: Number) -> Tensor:
        if name == "hardtanh" and x.dtype == FLOAT16:  # so that a clipped output equals its limit
            with np.errstate(over="ignore"):
                settings = tuple(float(np.float16(each)) for each in settings)
        y = float_function(name, x, *settings)
        ctx.name, ctx.operands = name, (y if name in _FROM_OUTPUT else x, *settings)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return float_function(f"{ctx.name}_backward", dy, *ctx.operands)


def unary(name: str, x: Tensor, *settings: Number) -> Tensor:
    expect_tensor("x", x)
    y: Tensor = Unary.apply(x, name, *map(float, settings))
    return y


def exp(x: Tensor) -> Tensor:
    """e to the power of x."""
    return unary("exp", x)


def log(x: Tensor) -> Tensor:
    """The natural logarithm."""
    return unary("log", x)


def sqrt(x: Tensor) -> Tensor:
    """The square root."""
    return unary("sqrt", x)


def rsqrt(x: Tensor) -> Tensor:
    """1 / sqrt(x)."""
    return unary("rsqrt", x)


def sin(x: Tensor) -> Tensor:
    """The sine of x, in radians."""
    return unary("sin", x)


def cos(x: Tensor) -> Tensor:
    """The cosine of x, in radians."""
    return unary("cos", x)


def tanh(x: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return unary("tanh", x)


def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(−x))."""
    return unary("sigmoid", x)


def isfinite(x: Tensor) -> Tensor:
    """A bool Tensor that is false for NaN and the infinities."""
    expect_tensor("x", x)
    result = x._new(dtype=BOOL)
    Map("pointwise/elementwise.cl", "is_finite")((x,), result, dtype=x.dtype)
    return result


class Maximum(Binary):
    name = "larger"

    @staticmethod
    def left(dy: Tensor, a: Any, b: Any) -> Tensor:
        return elementwise("larger_backward", dy, a, b)

    @staticmethod
    def right(dy: Tensor, a: Any, b: Any) -> Tensor:
        return elementwise("larger_backward", dy, b, a)


class Minimum(Binary):
    name = "smaller"
    left, right = staticmethod(Maximum.right), staticmethod(Maximum.left)


def _of_two(function: type[Binary], a: Operand, b: Operand) -> Tensor:
    expect_tensor("one of the two", a if isinstance(a, Tensor) else b)
    y: Tensor = function.apply(*as_operands(a, b))
    return y


def maximum(a: Operand, b: Operand) -> Tensor:
    """The larger of each pair, or NaN if either is. Equal ones share the gradient."""
    return _of_two(Maximum, a, b)


def minimum(a: Operand, b: Operand) -> Tensor:
    """The smaller of each pair, or NaN if either is. Equal ones share the gradient."""
    return _of_two(Minimum, a, b)


class Where(Function):
    @staticmethod
    def forward(ctx: Context, condition: Tensor, a: Operand, b: Operand) -> Tensor:
        ctx.condition, ctx.shapes = condition, [getattr(each, "shape", None) for each in (a, b)]
        return elementwise("where", condition, a, b)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> list[Tensor | None]:
        choices: list[tuple[Operand, Operand]] = [(dy, 0), (0, dy)]
        return [None] + [
            sum_to(elementwise("where", ctx.condition, *choice), shape) if wanted else None
            for choice, shape, wanted in zip(choices, ctx.shapes, ctx.needs_input_grad[1:], strict=True)
        ]


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    """`a` where the bool Tensor `condition` is true, else `b`."""
    expect_tensor("the condition", condition)
    if condition.dtype != BOOL:
        raise DTypeError(f"the condition must be a bool Tensor, such as x > 0, got {condition.dtype}")
    y: Tensor = Where.apply(condition, *as_operands(a, b, condition.driver))
    return y


def clip(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """x limited to a range. At a limit, the gradient still goes to x."""
    expect_tensor("x", x)
    if min is None and max is None:
        raise ArgumentError("clip needs min or max")
    # A Python integer beyond the range of an integer type limits nothing.
    if isinstance(min, int) and x.dtype.kind in "iu" and min < np.iinfo(x.dtype).min:
        min = np.iinfo(x.dtype).min
    x = x if min is None else where(_or_nan(x < min, min), min, x)
    if isinstance(max, int) and x.dtype.kind in "iu" and max > np.iinfo(x.dtype).max:
        max = np.iinfo(x.dtype).max
    return x if max is None else where(_or_nan(x > max, max), max, x)


def _or_nan(beyond: Tensor, limit: Operand) -> Tensor:
    """A limit of NaN gives NaN."""
    is_nan = limit != limit if isinstance(limit, Tensor) else math.isnan(limit)
    return beyond if is_nan is False else beyond | is_nan
