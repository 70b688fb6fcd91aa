"""Rolls and triangles."""

from typing import Any

import numpy as np

from ....errors import DTypeError
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT16, FLOAT32, INT64, UINT8
from ...record import Array, Bad, Case, Check, Reads, integers, normal

_TYPES = FLOAT32, FLOAT16, INT64, UINT8


def _values(*shape: int) -> Array:
    return integers(*shape, low=1, high=99)


def _triangle(x: Tensor, k: int, upper: bool) -> Tensor:
    return x.triu(k) if upper else x.tril(k)


def _expected_triangle(x: Any, k: int, upper: bool) -> Any:
    return np.triu(x, k) if upper else np.tril(x, k)


CHECKS = [
    Check(
        "roll",
        Tensor.roll,
        np.roll,
        [
            Case(_values(2, 5, 3, 37), (-3, 9), (1, 3)),
            Case(_values(0, 3), 1, 0),
            Case(_values(7, 151), 300),
            Case(_values(3, 4, 5), -14, 1),
            Case(_values(3, 2, 4, 5, 3), (1, 1, 2, 3, -1, 2), (0, 1, 2, 3, 4, 0)),
            Case(_values(), 2),
        ],
        lambda n: Case(normal(n, 56, 56, n), (-3, -3), (1, 2)),
        [
            Bad(Case(normal(2, 3), (1, 2, 3), (0, 1)), "a shift for each axis"),
            Bad(Case(normal(2, 3), 1, 2), "axis 2", IndexError),
            Bad(Case(normal(2, 3), 0.5), "shift must be", DTypeError),
        ],
        _TYPES,
    ),
    Check(
        "triangle",
        _triangle,
        _expected_triangle,
        [
            Case(_values(2, 19, 37), 3, False),
            Case(_values(0, 3), 0, False),
            Case(_values(3, 41, 5), -2, True),
            *(Case(_values(5, 151), k, upper) for k in (-(2**40), -4, 150, 2**40) for upper in (False, True)),
        ],
        lambda n: Case(normal(n * n // 4, 112, 112), 0, False),
        [
            Bad(Case(normal(3), 0, False), "two axes or more"),
            Bad(Case(normal(3, 3), 0.5, True), "k must be", DTypeError),
        ],
        _TYPES,
        reads=Reads.HALF,
    ),
]
