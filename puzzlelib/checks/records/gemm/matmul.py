"""Matrix products."""

import math
from typing import Any

import numpy as np

from .... import kernels
from ....errors import DTypeError
from ....opencl import Tensor
from ...record import Array, Bad, Case, Check, Host, given, integers, normal


def _matmul(
    a: Host,
    b: Host,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1,
    beta: float = 0,
    bias: Any = 0,
    residual: Any = 0,
    relu: bool = False,
    out: Any = None,
) -> Host:
    result: Host = alpha * (a.mT if transpose_a else a) @ (b.mT if transpose_b else b) + bias + residual
    result += beta * out if beta else 0
    return np.maximum(result, 0) if relu else result


def _flops(a: Array, b: Array, transpose_b: bool = False, **others: Any) -> int:
    stack = math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]))
    return 2 * stack * math.prod(a.shape[-2:]) * b.shape[-2 if transpose_b else -1]


def _run_few_rows(a: Tensor, b: Tensor, aligned: bool = False, **options: Any) -> Tensor:
    """Only copies of a check's arguments can be read in pieces of 16 bytes."""
    return kernels.matmul(*((a.copy(), b.copy()) if aligned else (a, b)), **options)


# Its halves sum to +5 and -3: a ReLU or a bias applied to each split would not give 2.25.
_HALVES = np.repeat([[5 / 2048, -3 / 2048]], 2048, axis=1)

CHECKS = [
    Check.of(
        kernels.matmul,
        _matmul,
        samples=[
            Case(normal(131, 19), normal(19, 135)),
            Case(normal(33, 33), normal(33, 33), out=given(np.full((33, 33), np.nan))),
            Case(normal(5, 0), normal(0, 3)),
            Case(normal(0, 3), normal(3, 5)),
            Case(normal(2, 1, 7, 9), normal(3, 9, 5)),
            Case(normal(35, 141), normal(50, 141), transpose_b=True, bias=normal(50)),
            Case(normal(523, 9), normal(523, 18), transpose_a=True),
            Case(
                normal(3, 13, 21),
                normal(3, 17, 13),
                transpose_a=True,
                transpose_b=True,
                alpha=0.5,
                beta=-2,
                out=normal(3, 21, 17),
                residual=normal(3, 21, 17),
            ),
            Case(given(_HALVES), given(np.ones((4096, 2))), bias=given([0.25, 0.25]), relu=True),
        ],
        scaled=lambda n: Case(normal(32 * n, 32 * n), normal(32 * n, 32 * n)),
        bad=[
            Bad(Case(normal(2, 3), normal(4, 5)), "2×3 by 4×5"),
            Bad(Case(normal(3), normal(3, 5)), "two axes"),
            Bad(Case(normal(2, 3), integers(3, 5, dtype=np.int32)), "int32", DTypeError),
            Bad(Case(normal(2, 3), normal(3, 5), bias=normal(2)), "bias must have shape (5,)"),
            Bad(Case(normal(2, 3), normal(3, 5), beta=1), "no `out`"),
        ],
        flops=_flops,
    ),
    Check(
        "matrix_vector",
        kernels.matmul,
        _matmul,
        samples=[
            Case(normal(1, 701), normal(70, 701), transpose_b=True, bias=normal(70)),
            Case(normal(70, 45), normal(45, 1)),
            Case(normal(1, 701), normal(701, 70)),
            Case(normal(1, 0), normal(0, 3)),
        ],
        scaled=lambda n: Case(normal(1, 128 * n), normal(128 * n, 128 * n), transpose_b=True),
    ),
    Check(
        "few_rows",
        _run_few_rows,
        lambda a, b, aligned=False, **options: _matmul(a, b, **options),
        samples=[
            Case(
                normal(2, 3, 136), normal(2, 37, 136), True, transpose_b=True, beta=-2, out=normal(2, 3, 37)
            ),
            Case(normal(7, 75), normal(75, 72), True, bias=normal(72), residual=normal(7, 72), relu=True),
            Case(normal(61, 72), normal(72, 2), alpha=0.5, bias=normal(2)),
        ],
        scaled=lambda n: Case(normal(1, 128 * n), normal(128 * n, 128 * n)),
    ),
]
