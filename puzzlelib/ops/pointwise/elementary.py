"""Rounding, signs, and the functions of floats that no layer has. See functions.py for those of ONNX."""

import math
from functools import partial
from typing import Any

from ...autograd.precision import at_least_float32
from ...kernels.pointwise.elementwise import elementwise, is_infinite
from ...kernels.pointwise.functions import float_function
from ...opencl import Tensor, is_float
from ..operands import as_tensor
from ..record import Op, composite, records
from . import functions  # noqa: F401, as it enters the records of ceil, floor and round
from .record import Pointwise

_LOG_2 = math.log(2)


def _built_in(name: str, derivative: Any, widens: bool = True) -> Pointwise:
    return Pointwise(
        name,
        partial(float_function, name),
        {"x": derivative},
        widens=widens,
        create_graph="operations",
        method=True,
    )


def _zeros(dy: Tensor) -> Tensor:
    return dy._new().fill(0)


def _turn(own: Any, other: Any) -> Any:
    own, other = (at_least_float32(each) if isinstance(each, Tensor) else each for each in (own, other))
    squared = own * own + other * other
    return other / (squared + (squared == 0))


log1p = _built_in("log1p", lambda dy, x: dy / (x + 1))
log2 = _built_in("log2", lambda dy, x: dy / (x * _LOG_2))
log10 = _built_in("log10", lambda dy, x: dy / x * math.log10(math.e))
expm1 = _built_in("expm1", lambda dy, x: dy * x.exp())
exp2 = _built_in("exp2", lambda dy, y: dy * (y * _LOG_2))
trunc = _built_in("trunc", _zeros, widens=False)
sign = Pointwise(
    "sign",
    partial(elementwise, "signum"),
    {"x": _zeros},
    dtype_rule="promoted",
    create_graph="operations",
    method=True,
)
isinf = Pointwise("isinf", is_infinite, {"x": None}, dtype_rule="bool", method=True)
atan2 = Pointwise(
    "atan2",
    partial(float_function, "atan2"),
    {
        "a": lambda dy, a, b: float_function("atan2_backward", dy, a, b, 1),
        "b": lambda dy, a, b: float_function("atan2_backward", dy, b, a, -1),
    },
    create_graph={"a": lambda dy, a, b: dy * _turn(a, b), "b": lambda dy, a, b: -dy * _turn(b, a)},
)


def _keep_integers(op: Op) -> None:
    """They are whole already, and float32 would round large ones."""

    @op.entry
    def _(x: Tensor) -> Any:
        x = as_tensor("x", x)
        return op.apply(x) if is_float(x.dtype) else x.copy()


for _op in records():
    if _op.name in ("ceil", "floor", "round", "trunc"):
        _keep_integers(_op)


@composite(is_pointwise=True, dtype_rule="promoted", method=True)
def square(x: Tensor) -> Tensor:
    """x · x."""
    x = as_tensor("x", x)
    return x**2 if is_float(x.dtype) else x * x


@composite(is_pointwise=True, method=True)
def reciprocal(x: Tensor) -> Tensor:
    """1 / x. Integers give float32."""
    return 1 / as_tensor("x", x)


@composite(is_pointwise=True, dtype_rule="bool", method=True)
def isnan(x: Tensor) -> Tensor:
    """A bool Tensor that is true for NaN."""
    x = as_tensor("x", x)
    return x != x
