"""Whole quotients, remainders, operations on bits, signs, and the gradient of atan2."""

import functools
from typing import Any

import numpy as np

from ....kernels.cores.expression import Call, Expression
from ....kernels.cores.map import Elementwise
from ....kernels.launch.primitive import perform
from ....kernels.pointwise.elementwise import elementwise
from ....kernels.pointwise.functions import float_function
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT32, FLOAT64, INT8, INT32, INT64, DType, compute_dtype
from ...record import Array, Case, Check, Host, integers, normal, pointwise, uniform


def _trunc_divide(a: Host, b: Host) -> Any:
    multiple = a - np.fmod(a, b)
    return np.rint(multiple / b) if a.dtype.kind == "f" else multiple // b


_QUOTIENTS: dict[str, Any] = {
    "floor_divide": np.floor_divide,
    "mod": np.mod,
    "trunc_divide": _trunc_divide,
    "trunc_mod": np.fmod,
}
_BITWISE = "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"


def _together(names: tuple[str, ...], a: Tensor, b: Tensor) -> list[Tensor]:
    """In one program, since each build takes a while."""
    calls = tuple(
        Call("pointwise/bitwise.cl" if name in _BITWISE else "pointwise/quotients.cl", name, (0, 1))
        for name in names
    )
    expression, results = Expression(2, calls, tuple(range(2, 2 + len(calls)))), [a._new() for _ in calls]
    perform(Elementwise(expression, compute_dtype(a.dtype)), (a, b), results)
    return results


def _expected(names: tuple[str, ...], a: Host, b: Host) -> tuple[Any, ...]:
    return tuple((_QUOTIENTS.get(name) or getattr(np, name))(a, b) for name in names)


def _check(name: str, names: tuple[str, ...], *fields: Any, **named: Any) -> Check:
    run, reference = functools.partial(_together, names), functools.partial(_expected, names)
    return Check(name, run, reference, *fields, **named)


def _floats(*shape: int) -> Case:
    """Quarters, of which many divide exactly."""
    divisors = Array(shape, lambda random: random.choice([-3, -0.75, -0.1, 0.1, 0.25, 2], shape))
    return Case(Array(shape, lambda random: random.integers(-40, 40, shape) / 4), divisors)


def _integers(dtype: DType, *shape: int) -> Case:
    """Every pair of the values at which division traps and shifts end is likely to be among them."""
    limits, width = np.iinfo(dtype), 8 * dtype.itemsize
    values = [limits.min, limits.max, -7, -2, -1, 0, 1, 3, width - 1, width, 100]
    return Case(*[Array(shape, lambda random: random.choice(values, shape), dtype)] * 2)


CHECKS = [
    _check(
        "quotients",
        tuple(_QUOTIENTS),
        [_floats(7, 151), _floats(0, 3)],
        lambda n: _floats(n, n, 56, 56),
        dtypes=(FLOAT32, FLOAT64),
    ),
    _check(
        "integer_operations",
        (*_QUOTIENTS, *_BITWISE),
        [_integers(INT32, 7, 151), _integers(INT32, 0, 3), _integers(INT64, 7, 151), _integers(INT8, 7, 151)],
        lambda n: _integers(INT32, n, n, 56, 56),
        dtypes=(FLOAT32,),
    ),
    pointwise(elementwise, "signum", np.sign, integers, dtypes=(FLOAT32, INT64)),
    pointwise(
        float_function,
        "atan2_backward",
        lambda dy, own, other, sense: sense * dy * other / (own**2 + other**2),
        normal,
        uniform,
        normal,
        -1,
    ),
]
