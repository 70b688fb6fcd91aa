"""Element-wise arithmetic, copies and conversions."""

import functools
import operator
from typing import Any

import numpy as np

from .... import kernels
from ....errors import DTypeError
from ....kernels.pointwise.elementwise import elementwise
from ....opencl import Tensor
from ....opencl.dtypes import BFLOAT16, C_NAMES, FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8
from ...record import FLOATS, Array, Bad, Case, Check, Reads, given, integers, normal, pointwise, uniform

_SIGNED = *FLOATS, INT8, INT16, INT32, INT64


_function = functools.partial(pointwise, elementwise)


def _assign(x: Tensor, index: Any, value: Any) -> Tensor:
    x[index] = value
    return x


def _counts(*shape: int) -> Array:
    return integers(*shape, low=0, high=4)


def _some_infinite(*shape: int) -> Array:
    return Array(shape, lambda random: np.where(random.random(shape) < 0.1, np.inf, random.random(shape)))


CHECKS = [
    Check.of(
        operator.add,
        operator.add,
        samples=[
            Case(integers(257), integers(257)),
            Case(integers(), integers()),
            Case(integers(0, 3), integers(3)),
            Case(integers(3, 5, 19), integers(19)),
            Case(integers(2, 1, 3, 1, 5), integers(4, 1, 2, 5)),  # more axes than the usual program has
            Case(integers(3, 2, 1031), integers(2, 1)),
            Case(integers(7, 9), 3),
        ],
        scaled=lambda n: Case(integers(n, n, 56, 56), integers(n, 1, 1)),
        bad=[
            Bad(Case(normal(2, 3), normal(2)), "(2, 3) and (2,)"),
            Bad(Case(normal(2), "1"), "str", DTypeError),
        ],
        dtypes=(*_SIGNED, UINT8),
    ),
    _function("subtract", operator.sub, integers, integers, dtypes=(FLOAT32, INT64)),
    _function("multiply", operator.mul, integers, integers, dtypes=(FLOAT32, INT64)),
    _function("negative", operator.neg, integers, dtypes=(FLOAT32, INT8)),
    _function("absolute", abs, integers, dtypes=(FLOAT32, INT32)),
    _function("less", operator.lt, integers, integers, dtypes=(FLOAT32, INT64)),
    _function("less_equal", operator.le, integers, integers),
    _function("equal", operator.eq, integers, integers, dtypes=(FLOAT32, INT64)),
    _function("not_equal", operator.ne, integers, integers),
    _function("divide", operator.truediv, normal, uniform, dtypes=FLOATS),
    _function("power", operator.pow, integers, _counts, dtypes=(*FLOATS, INT32, INT64)),
    _function("absolute_backward", lambda dy, x: dy * np.sign(x), normal, integers),
    _function("divisor_backward", lambda dy, a, b: -dy * a / b**2, normal, normal, uniform),
    _function("base_backward", lambda dy, a, b: dy * b * a ** (b - 1), normal, uniform, normal),
    _function("exponent_backward", lambda dy, a, b: dy * a**b * np.log(a), normal, uniform, normal),
    _function("where", np.where, _counts, integers, integers, dtypes=(FLOAT32, INT64)),
    _function("larger", np.maximum, integers, integers, dtypes=(FLOAT32, INT64)),
    _function("smaller", np.minimum, integers, integers),
    _function("larger_backward", lambda dy, a, b: dy * (np.sign(a - b) + 1) / 2, normal, integers, integers),
    _function("to_bfloat16", lambda x: x.astype(BFLOAT16).astype(x.dtype), normal),
    _function("to_half", lambda x: x.astype(np.float16).astype(x.dtype), normal),
    _function("to_single", lambda x: x.astype(np.float32).astype(x.dtype), normal, dtypes=(FLOAT32, FLOAT64)),
    Check(
        "isfinite",
        Tensor.isfinite,
        np.isfinite,
        [Case(given(np.resize([1, np.inf, 0, -np.inf, np.nan, 6e4, -2], (3, 37)))), Case(normal(0, 3))],
        lambda n: Case(_some_infinite(n, n, 56, 56)),
    ),
    _function("to_bool", lambda x: 1.0 * (x != 0), integers),
    _function("is_extreme", lambda x, extreme: 1.0 * (x == extreme), integers, integers),
    _function("extreme_backward", lambda dy, chosen, count: dy * chosen / count, normal, _counts, uniform),
    Check.of(
        kernels.relu,
        lambda x: np.maximum(x, 0),
        [Case(normal(7, 151)), Case(normal(0, 3))],
        lambda n: Case(normal(n, n, 56, 56)),
        [Bad(Case(integers(3, dtype=INT32)), "float", DTypeError)],
    ),
    Check.of(
        kernels.relu_backward,
        lambda dy, y: dy * (y > 0),
        [Case(normal(7, 151), integers(7, 151))],
        lambda n: Case(normal(n, n, 56, 56), normal(n, n, 56, 56)),
        [Bad(Case(normal(3), normal(1)), "dy must have shape (1,)")],
    ),
    Check(
        "astype",
        Tensor.astype,
        lambda x, dtype: x.astype(dtype),
        [
            Case(uniform(7, 19, low=0, high=3), dtype)
            for dtype in (FLOAT32, FLOAT16, INT64, UINT8, np.dtype(bool))
        ],
        lambda n: Case(normal(n, n, 56, 56), FLOAT16),
        [Bad(Case(normal(3), np.complex64), "complex64", DTypeError)],
        tuple(C_NAMES),
    ),
    Check(
        "slice",
        lambda x, index: x[index].copy(),  # which a lazy copy would leave undone
        operator.getitem,
        [
            Case(integers(5, 7, 41), index)
            for index in (np.s_[1:, ::2, 3:], np.s_[..., ::-3], np.s_[:, 2, ::2])
        ],
        lambda n: Case(normal(n, 2 * n, 56, 56), np.s_[:, :n]),
        [Bad(Case(normal(2, 3), np.s_[:, 3]), "index 3", IndexError)],
        reads=Reads.IN_PART,  # half of it is read, and as much written
    ),
    Check(
        "assign",
        _assign,
        _assign,
        [
            Case(integers(5, 7, 41), np.s_[:, 1:], integers(6, 41)),
            Case(integers(5, 41), np.s_[:, ::-2], integers(21)),
            Case(integers(5, 41), np.s_[1:3], 7),
        ],
        lambda n: Case(normal(n, n, 56, 56), ..., 7),
        [Bad(Case(normal(2, 3), 0, normal(2)), "broadcast")],
        reads=Reads.NEVER,
    ),
]
