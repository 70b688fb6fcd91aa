"""Arithmetic, comparisons, logic and the functions of floats."""

import functools
import math
from typing import Any

import torch

from ...errors import DTypeError
from ..elementwise import pointwise
from ..formulas import ELEMENTWISE, Formula, Term, call, larger, smaller, where

QUOTIENTS, BITWISE = "pointwise/quotients.cl", "pointwise/bitwise.cl"


def unary(function: str, rule: Any = "float", **file: str) -> Formula:
    return Formula(lambda x: call(function, x, **file), rule)


def binary(function: str, rule: Any = "promoted", **file: str) -> Formula:
    return Formula(lambda a, b: call(function, a, b, **file), rule)


_ADD, _ADD_SCALED = Formula(lambda a, b: a + b), Formula(lambda a, b, alpha=1: a + alpha * b)
_SUBTRACT = Formula(lambda a, b: a - b, "only number")
_SUBTRACT_SCALED = Formula(lambda a, b, alpha=1: a - alpha * b, "only number")
MULTIPLY = Formula(lambda a, b: a * b)
_DIVIDE = {
    None: Formula(lambda a, b: a / b, "float"),
    "floor": binary("floor_divide", "only number", file=QUOTIENTS),
    "trunc": binary("trunc_divide", "only number", file=QUOTIENTS),
}


@pointwise("add")
def add(a: Any, b: Any, alpha: Any = 1) -> Any:
    return (_ADD, (a, b)) if alpha == 1 else _ADD_SCALED(a, b, alpha)


@pointwise("sub")
def sub(a: Any, b: Any, alpha: Any = 1) -> Any:
    return (_SUBTRACT, (a, b)) if alpha == 1 else _SUBTRACT_SCALED(a, b, alpha)


@pointwise("rsub")
def rsub(a: Any, b: Any, alpha: Any = 1) -> Any:
    return sub(b, a, alpha)


@pointwise("div")
def div(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode not in _DIVIDE:
        raise RuntimeError(
            f"div expected rounding_mode to be None, 'trunc', or 'floor', got {rounding_mode!r}"
        )
    return _DIVIDE[rounding_mode](a, b)


_POWER = Formula(lambda a, b: a**b, "only number")
_POWERS = {  # exact, and many times faster
    1: Formula(lambda a, b: call("copy", a, file=ELEMENTWISE), "only number"),
    2: Formula(lambda a, b: a * a, "only number"),
    3: Formula(lambda a, b: a * a * a, "only number"),
    0.5: Formula(lambda a, b: call("sqrt", a), "float"),
    -0.5: Formula(lambda a, b: call("rsqrt", a), "float"),
}


@pointwise("pow")
def power(a: Any, b: Any) -> Any:
    if isinstance(b, int) and b < 0 and not (a.is_floating_point() or a.is_complex()):
        raise RuntimeError("Integers to negative integer powers are not allowed.")
    return (_POWERS.get(b, _POWER) if isinstance(b, int | float) else _POWER)(a, b)


_MAXIMUM, _MINIMUM = Formula(lambda a, b: larger(a, b)), Formula(lambda a, b: smaller(a, b))
_CLAMP = Formula(lambda x, low, high: smaller(larger(x, low), high))


@pointwise("clamp")
def clamp(x: Any, low: Any = None, high: Any = None) -> Any:
    if low is None and high is None:
        raise RuntimeError("torch.clamp: At least one of 'min' or 'max' must not be None")
    return _MINIMUM(x, high) if low is None else _MAXIMUM(x, low) if high is None else _CLAMP(x, low, high)


_MASKED = Formula(lambda x, mask, value: where(mask, value, x), promoting=slice(1))
_WHERE = Formula(lambda condition, a, b: where(condition, a, b), promoting=slice(1, 3))


@functools.lru_cache(64)
def _stored(number: Any, dtype: Any) -> Any:
    """PyTorch decides what a number becomes in the type, or that it does not fit."""
    return (
        torch.empty(2, dtype=dtype, device="cpu")
        .masked_fill_(torch.tensor(True, device="cpu"), number)[0]
        .item()
    )


@pointwise("masked_fill")
def masked_fill(x: Any, mask: Any, value: Any) -> Any:
    if mask.dtype != torch.bool:
        raise RuntimeError(f"masked_fill only supports boolean masks, but got mask with dtype {mask.dtype}")
    if isinstance(value, torch.Tensor):
        if value.ndim:
            raise RuntimeError(
                f"masked_fill only supports a 0-dimensional value tensor, got {value.ndim} axes"
            )
        if value.is_complex():
            raise DTypeError("the value is complex")
        value = value if x.is_floating_point() else value.to(x.dtype)
    elif not (x.is_floating_point() and type(value) in (int, float) and abs(value) < 1e4):
        value = _stored(value, x.dtype)
    return _MASKED(x, mask, value)


@pointwise("where")
def choose(condition: Any, a: Any, b: Any) -> Any:
    if condition.dtype not in (torch.bool, torch.uint8):
        raise RuntimeError(f"where expected condition to be a boolean tensor, but got {condition.dtype}")
    return _WHERE(condition, a, b)


_SAME, _NOT = unary("copy", "promoted", file=ELEMENTWISE), Formula(lambda x: x == 0, "bool")
_INVERT = Formula(lambda x: -1 - x, "only integer")
pointwise("bitwise_not")(lambda x: (_NOT if x.dtype == torch.bool else _INVERT)(x))


def _of_floats_or(formula: Formula, other: Formula) -> Any:
    return lambda x: (formula if x.is_floating_point() else other)(x)


def _rounding(function: str) -> Any:
    """Integers are whole already."""
    return _of_floats_or(unary(function), _SAME)


_NEVER, _NEXT = Formula(lambda x: x != x, "bool"), binary("nextafter", "only float")


@pointwise("nextafter")
def nextafter(a: Any, b: Any) -> Any:
    if torch.result_type(a, b).itemsize == 2:
        raise DTypeError("its steps are those of float32")
    return _NEXT(a, b)


_FINITE = Formula(
    lambda x, nan=0, high=0, low=0: where(
        x != x, nan, where(call("is_finite", x, file=ELEMENTWISE), x, where(x > 0, high, low))
    )
)


@pointwise("nan_to_num")
def nan_to_num(x: Any, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Any:
    if not x.is_floating_point():
        return _SAME(x)
    most = torch.finfo(x.dtype).max
    return _FINITE(x, nan or 0, most if posinf is None else posinf, -most if neginf is None else neginf)


def _lerp(a: Term, b: Term, weight: Term) -> Term:
    """From the nearer end, which it then reaches exactly."""
    return where(abs(weight) < 0.5, a + weight * (b - a), b - (b - a) * (1 - weight))


def _log_add_exp(a: Term, b: Term) -> Term:
    gap = where(a == b, 0, abs(a - b))  # also of equal infinities
    return larger(a, b) + call("log1p", call("exp", -gap))


def _times_log(x: Term, y: Term, logarithm: str) -> Term:
    return where((x == 0) & (y == y), 0, x * call(logarithm, y))


def _sign(x: Term) -> Term:
    return (x > 0) - (x < 0)


_FLOAT_FUNCTIONS = (
    "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh "
    "atanh erf erfc lgamma sigmoid"
)
_TABLE: dict[str, Any] = {name: unary(name) for name in _FLOAT_FUNCTIONS.split()}
_TABLE |= {name: _rounding(name) for name in ("ceil", "floor", "trunc")}
_TABLE |= {name: binary(name, "float") for name in ("atan2", "hypot", "copysign")}
_TABLE |= {
    f"bitwise_{name}": binary(f"bitwise_{name}", "only integer", file=BITWISE)
    for name in ("and", "or", "xor")
}
_TABLE |= {
    "mul": MULTIPLY,
    "floor_divide": _DIVIDE["floor"],
    "remainder": binary("mod", "only number", file=QUOTIENTS),
    "fmod": binary("trunc_mod", "only number", file=QUOTIENTS),
    "bitwise_left_shift __lshift__": binary("left_shift", "only integer", file=BITWISE),
    "bitwise_right_shift __rshift__": binary("right_shift", "only integer", file=BITWISE),
    "neg": Formula(lambda x: -x, "only number"),
    "abs": Formula(lambda x: abs(x), "only number"),
    "sign sgn": Formula(_sign),
    "round.default": _rounding("rint"),
    "frac": Formula(lambda x: x - call("trunc", x), "only float"),
    "reciprocal": Formula(lambda x: 1 / x, "float"),
    "maximum clamp_min": _MAXIMUM,
    "minimum clamp_max": _MINIMUM,
    "fmax": Formula(lambda a, b: where((a > b) | (b != b), a, b)),
    "fmin": Formula(lambda a, b: where((a < b) | (b != b), a, b)),
    "addcmul": Formula(lambda x, a, b, value=1: x + value * a * b),
    "addcdiv": Formula(lambda x, a, b, value=1: x + value * a / b, "only float"),
    "lerp": Formula(_lerp, "only float"),
    "logaddexp": Formula(_log_add_exp, "only float"),
    "xlogy": Formula(lambda x, y: _times_log(x, y, "log"), "float"),
    "special_xlog1py": Formula(lambda x, y: _times_log(x, y, "log1p"), "float"),
    "eq": Formula(lambda a, b: a == b, "bool"),
    "ne": Formula(lambda a, b: a != b, "bool"),
    "lt": Formula(lambda a, b: a < b, "bool"),
    "le": Formula(lambda a, b: a <= b, "bool"),
    "gt": Formula(lambda a, b: a > b, "bool"),
    "ge": Formula(lambda a, b: a >= b, "bool"),
    "isnan": Formula(lambda x: x != x, "bool"),
    "isinf": _of_floats_or(Formula(lambda x: abs(x) == math.inf, "bool"), _NEVER),
    "isposinf": _of_floats_or(Formula(lambda x: x == math.inf, "bool"), _NEVER),
    "isneginf": _of_floats_or(Formula(lambda x: x == -math.inf, "bool"), _NEVER),
    "signbit": _of_floats_or(
        Formula(lambda x: call("copysign", 1, x) < 0, "bool"), Formula(lambda x: x < 0, "bool")
    ),
    "angle": Formula(lambda x: where(x < 0, math.pi, where(x != x, x, 0)), "float"),
    "logical_not": _NOT,
    "logical_and": Formula(lambda a, b: (a != 0) & (b != 0), "bool"),
    "logical_or": Formula(lambda a, b: (a != 0) | (b != 0), "bool"),
    "logical_xor": Formula(lambda a, b: (a != 0) != (b != 0), "bool"),
}
for _names, _formula in _TABLE.items():
    pointwise(*_names.split())(_formula)
