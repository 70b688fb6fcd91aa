"""Linear combinations, sums, dot and outer products."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .... import kernels
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from ...record import Bad, Case, Check, Host, given, normal
from ..gemm.grouped import accumulated

_NANS = given(np.full(37, np.nan))


def _check(kernel: Any, reference: Any, samples: list[Case], scaled: Any, *bad: Bad, **more: Any) -> Check:
    return Check.of(kernel, reference, samples, scaled, bad, **{"dtypes": (FLOAT32,), **more})


def _add_vec_to_mat(
    vec: Host, mat: Host, axis: int = 0, out: Any = None, alpha: float = 1, beta: float = 1, gamma: float = 0
) -> Any:
    spread = vec[..., None] if axis == 0 else np.tile(vec, mat.shape[-1] // vec.shape[-1])[..., None, :]
    return accumulated(alpha * spread + beta * mat, out, 1, gamma)


def _of_two(subscripts: str) -> Callable[..., Any]:
    return lambda x, y, out=None, alpha=1, beta=0: accumulated(np.einsum(subscripts, x, y), out, alpha, beta)


def _group_sums(
    x: Host, out: Any = None, format_t: str = "bgp", cols: bool = True, alpha: float = 1, beta: float = 0
) -> Any:
    return accumulated(np.einsum(f"{format_t}->{'gp' if cols else format_t[:2]}", x), out, alpha, beta)


CHECKS = [
    _check(
        kernels.add_scaled,
        lambda x, y, out=None, alpha=1, beta=1: accumulated(x, y, alpha, beta),
        [Case(normal(7, 151), normal(7, 151), None, 0.5, -2), Case(normal(37), _NANS, _NANS, beta=0)],
        lambda n: Case(normal(n, n, 56, 56), normal(n, n, 56, 56)),
        Bad(Case(normal(3), normal(1)), "y must have shape (3,)"),
    ),
    _check(
        kernels.add_vec_to_mat,
        _add_vec_to_mat,
        [
            Case(normal(7), normal(7, 57)),
            Case(normal(57), normal(7, 57), 1, given(np.full((7, 57), np.nan)), 2, 3),
            Case(normal(19), normal(7, 57), 1, normal(7, 57), 2, 3, -1),
            Case(normal(3, 7), normal(3, 7, 19)),
            Case(normal(3, 19), normal(3, 7, 38), 1),
            Case(normal(1, 19), normal(3, 0, 19), 1),
        ],
        lambda n: Case(normal(49 * n), normal(64 * n, 49 * n), 1),
        Bad(Case(normal(4), normal(4, 6), 1), "expected 6 values, or a divisor"),
        Bad(Case(normal(2), normal(4, 6)), "expected 4 values"),
        Bad(Case(normal(2, 4), normal(3, 4, 6)), "got shape (2, 4)"),
        Bad(Case(normal(4), normal(4, 6), gamma=1), "no `out`"),
    ),
    _check(
        kernels.mul_matrix_on_vec,
        lambda mat, vec, transpose_mat=False: vec @ mat if transpose_mat else mat @ vec,
        [Case(normal(19, 37), normal(37)), Case(normal(37, 19), normal(37), transpose_mat=True)],
        None,
        Bad(Case(normal(2, 3), normal(2)), "vec must have shape (3,)"),
    ),
    _check(
        kernels.sum_on_matrix,
        lambda mat, cols=True: mat.sum(0 if cols else 1),
        [Case(normal(19, 37)), Case(normal(19, 37), cols=False)],
        None,
        Bad(Case(normal(2)), "mat must be 2-d"),
    ),
    _check(
        kernels.sum_on_tensor_group,
        _group_sums,
        [
            Case(normal(5, 3, 37)),
            Case(normal(5, 3, 37), cols=False),
            Case(normal(3, 5, 37), normal(3, 37), "gbp", True, 0.5, -2),
            Case(normal(3, 5, 37), given(np.full((3, 5), np.nan)), "gbp", False, 2),
        ],
        lambda n: Case(normal(64 * n, 8, 8 * n)),
        Bad(Case(normal(2, 3)), "3 axes"),
    ),
    _check(
        kernels.dot,
        np.vdot,
        [Case(normal(7, 151, mean=1), normal(7, 151, mean=1)), Case(normal(0), normal(0))],
        None,
        Bad(Case(normal(3), normal(1)), "y must have shape (3,)"),
    ),
    _check(
        kernels.dot_batch,
        _of_two("gi,gi->g"),
        [Case(normal(37, 19), normal(37, 19)), Case(normal(37, 5), normal(37, 5), normal(37), 0.5, -2)],
        lambda n: Case(normal(n * n, 3000), normal(n * n, 3000)),
        dtypes=(FLOAT32, FLOAT16, BFLOAT16),
    ),
    _check(
        kernels.vector_norm,
        lambda x, order=2: np.linalg.norm(x.reshape(-1), order),
        [Case(normal(7, 151, std=100)), Case(normal(7, 151), 1)],
        lambda n: Case(normal(n, n, 56, 56)),
        Bad(Case(normal(3), 3), "ord is 1 or 2"),
        dtypes=(FLOAT32, FLOAT16, BFLOAT16),
    ),
    _check(kernels.outer, _of_two("i,j->ij"), [Case(normal(7), normal(37), None, 0.5)], None),
    _check(
        kernels.outer_batch,
        _of_two("gi,gj->gij"),
        [Case(normal(3, 7), normal(3, 37)), Case(normal(3, 7), normal(3, 37), normal(3, 7, 37), 0.5, -2)],
        lambda n: Case(normal(n, 7 * n), normal(n, 448)),
        Bad(Case(normal(2, 3), normal(3, 4)), "ys must have shape (2, 4)"),
    ),
]
