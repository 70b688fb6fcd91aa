"""Sorts and searches."""

import numpy as np

from ....kernels.movement.searching import nonzero, search_sorted, unique
from ....kernels.movement.sorting import first_in_order
from ....opencl.dtypes import FLOAT16, FLOAT32, INT64
from ...record import Array, Case, Check, Host, given, integers, normal


def in_order(x: Host, axis: int, count: int, descending: bool) -> tuple[Host, Host]:
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    positions = np.argsort(-ranks if descending else ranks, axis, kind="stable").take(range(count), axis)
    return np.take_along_axis(x, positions, axis), positions


def _search(values: Host, rows: Host, after_equals: bool) -> Host:
    if (rows[..., 1:] < rows[..., :-1]).any():
        raise ValueError("the rows are not sorted")
    rows = rows if rows.ndim == 1 else rows[..., None, :]
    is_before = (rows <= values[..., None]) if after_equals else (rows < values[..., None])
    return np.asarray(is_before.sum(-1))


def _ascending(*shape: int) -> Array:
    return Array(shape, lambda random: np.sort(random.integers(-5, 6, shape)))


CHECKS = [
    Check(
        "sort",
        first_in_order,
        in_order,
        [
            Case(integers(37, 21), 1, 21, False),
            Case(integers(2, 2051, low=-99, high=99), 1, 5, True),
            Case(integers(2, 2051), 1, 2051, True),
            Case(integers(3, 151, 2), 1, 70, False),
            Case(given([3]), 0, 1, False),
            Case(normal(0, 3), 1, 2, True),
        ],
        lambda n: Case(normal(n * n, 500), 1, 500, False),
        dtypes=(FLOAT32, INT64, FLOAT16),
    ),
    Check(
        "search_sorted",
        lambda values, rows, after_equals: search_sorted(rows, values, after_equals),
        _search,
        [
            Case(integers(3, 101, low=-7, high=8), _ascending(37), False),
            Case(integers(3, 2, 5), _ascending(3, 2, 9), True),
            Case(integers(4), _ascending(0), True),
        ],
        lambda n: Case(normal(n, n, 56, 56), given([-1, 0, 1]), False),
        dtypes=(FLOAT32, INT64),
    ),
    Check.combination(
        "nonzero", nonzero, np.nonzero, [Case(integers(3, 7, 19, low=-1, high=2)), Case(normal(0, 3))]
    ),
    Check.combination(
        "unique",
        lambda x: unique(x, True, True),
        lambda x: np.unique(x, return_inverse=True, return_counts=True),
        [Case(integers(*shape, dtype=INT64)) for shape in [(7, 19), (0, 3)]],
    ),
]
