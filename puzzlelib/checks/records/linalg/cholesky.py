"""Factors, inverses and diagonals of matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .... import kernels
from ....errors import DTypeError
from ...record import Array, Bad, Case, Check, Host, integers, normal

_STACKS = [((3,), 19), ((), 1), ((2, 1), 5), ((0,), 3), ((2,), 0), ((), 131)]


def _definite(stack: tuple[int, ...], size: int) -> Array:
    """Positive definite in its lower triangle. The upper one must not be read."""

    def make(random: np.random.Generator) -> Any:
        root = random.standard_normal((*stack, size, size))
        matrices = root @ root.swapaxes(-1, -2) / max(size, 1) + np.eye(size)
        return np.where(np.tri(size), matrices, np.nan)

    return Array((*stack, size, size), make)


def _symmetric(a: Host) -> Any:
    return np.tril(a) + np.tril(a, -1).swapaxes(-1, -2)


def _system(stack: tuple[int, ...], size: int, columns: int, upper: bool) -> Case:
    lower = _definite(stack, size)
    a = Array(lower.shape, lambda random: np.swapaxes(lower.make(random), -1, -2)) if upper else lower
    return Case(a, normal(*stack, size, columns), upper=upper)


def _diagonal_blocks(a: Host, side: int) -> Any:
    count = a.shape[-1] // side
    end = count * side
    grid = a[..., :end, :end].reshape(*a.shape[:-2], count, side, count, side)
    return np.einsum("...aiaj->...aij", grid), a[..., end:, end:]


def _blocks(n: int) -> Case:
    return Case(_definite((16 * n,), min(128, 8 * n)))


def _cubic(share: float) -> Callable[..., int]:
    return lambda a: int(share * a.size * a.shape[-1])


_NOT_SQUARE = Bad(Case(normal(2, 3)), "square in its last two axes")
_INTEGERS = Bad(Case(integers(2, 2, dtype=np.int32)), "float Tensor", DTypeError)
_MATRICES = [Case(_definite(*each)) for each in _STACKS]

CHECKS = [
    Check.of(
        kernels.cholesky,
        lambda a: np.linalg.cholesky(_symmetric(a)),
        _MATRICES,
        _blocks,
        [_NOT_SQUARE, _INTEGERS],
        flops=_cubic(1 / 3),
    ),
    Check.of(
        kernels.positive_definite_inverse,
        lambda a: np.linalg.inv(_symmetric(a)),
        _MATRICES,
        _blocks,
        [_NOT_SQUARE],
        flops=_cubic(1),
    ),
    Check.of(
        kernels.solve_triangular,
        lambda a, b, upper: np.linalg.solve(np.triu(a) if upper else np.tril(a), b),
        [
            _system(*each, 7, upper)
            for each in (_STACKS[0], _STACKS[3], _STACKS[5])
            for upper in (False, True)
        ],
        lambda n: _system((16 * n,), min(128, 8 * n), 2 * n, upper=False),
        [Bad(Case(normal(2, 3, 3), normal(3, 1), upper=True), "(2, 3, columns)")],
        flops=lambda a, b, upper: a.size * b.shape[-1],
    ),
    Check.of(
        kernels.trace,
        lambda a: np.trace(a, axis1=-2, axis2=-1),
        [Case(integers(*stack, size, size)) for stack, size in _STACKS],
        None,
        [_NOT_SQUARE],
    ),
    Check.of(
        kernels.diagonal_blocks,
        _diagonal_blocks,
        [Case(integers(2, 23, 23), 5), Case(integers(38, 38), 19), Case(integers(3, 3), 4)],
        None,
        [Bad(Case(normal(3, 3), 0), "block_size must be 1 or more")],
    ),
]
