"""Kernels made of users' C expressions."""

from typing import Any

import numpy as np

from .... import kernels
from ....errors import DTypeError
from ....opencl import FLOAT32, INT32, Tensor
from ...record import Bad, Case, Check, Host, integers, normal

_AXPY = kernels.ElementwiseKernel("float *y, const float *x, float a", "y[i] += a * x[i]", "axpy")
_DISTANCE = kernels.ReductionKernel(
    FLOAT32, "0", "a + b", "(x[i] - y[i]) * (x[i] - y[i])", "const float *x, const float *y", "distance"
)


def _axpy(y: Tensor, x: Tensor, a: float, part: Any = None) -> Tensor:
    _AXPY(y, x, a, slice=part)
    return y


def _expected_axpy(y: Host, x: Host, a: float, part: slice = np.s_[:]) -> Host:
    y.reshape(-1)[part] += a * x.reshape(-1)[part]
    return y


CHECKS = [
    Check(
        "ElementwiseKernel",
        _axpy,
        _expected_axpy,
        [
            Case(normal(7, 601), normal(7, 601), 0.5),
            Case(normal(0), normal(0), 1),
            *(Case(normal(301), normal(301), 2, part) for part in (np.s_[3:-9], np.s_[1::3], np.s_[-2::-7])),
        ],
        lambda n: Case(normal(n, n, 56, 56), normal(n, n, 56, 56), 0.5),
        [
            Bad(Case(normal(5), normal(3), 1), "would use x[4], and x has 3"),
            Bad(Case(normal(5), integers(5, dtype=INT32), 1), "x is declared as float *", DTypeError),
            Bad(Case(normal(5), normal(5), normal()), "a is declared as float,", DTypeError),
            Bad(Case(normal(5), normal(5), 1, (0, 1, 5)), "must be a slice"),
        ],
        (FLOAT32,),
    ),
    Check(
        "ReductionKernel",
        _DISTANCE,
        lambda x, y: np.sum((x - y) ** 2),
        [Case(normal(size), normal(size)) for size in (257, 0, 9001)],
        lambda n: Case(normal(n, n, 56, 56), normal(n, n, 56, 56)),
        [Bad(Case(normal(5)), "expected 2 arguments (x, y), got 1")],
        (FLOAT32,),
    ),
]
