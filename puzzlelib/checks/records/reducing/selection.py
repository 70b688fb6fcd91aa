"""Unpooling, the largest few, ranges and one-hot codes."""

import math
from typing import Any

import numpy as np

from .... import kernels
from ....errors import DTypeError, OutOfRangeError
from ....kernels.pointwise.ranges import arange, one_hot
from ....kernels.reducing.top_k import top_k
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64
from ....opencl.shapes import Shape
from ...record import Array, Bad, Case, Check, Host, given, integers, normal
from ..movement.gather import indices


def _unpool(x: Host, chosen: Host, sizes: Shape) -> Host:
    y = np.zeros((*x.shape[:2], math.prod(sizes)))
    flat = (*x.shape[:2], math.prod(x.shape[2:]))
    np.put_along_axis(y, chosen.reshape(flat), x.reshape(flat), 2)  # of equal indices, the last wins
    return y.reshape(x.shape[:2] + sizes)


def _unpool_backward(dy: Host, chosen: Host) -> Host:
    planes, places = (each.reshape(*dy.shape[:2], math.prod(each.shape[2:])) for each in (dy, chosen))
    return np.take_along_axis(planes, places, 2).reshape(chosen.shape)


def _pooled(n: int) -> Array:
    """The positions from 2×2 windows of 56×56 planes."""
    shape, corners = (n, n, 28, 28), np.arange(56 * 56).reshape(56, 56)[::2, ::2]
    return Array(shape, lambda random: corners + random.choice([0, 1, 56, 57], shape), INT32)


_UNPOOLINGS = [
    (indices(2, 3, 3, 7, size=65, dtype=INT32), (5, 13)),
    (indices(1, 2, 37, size=4), (4,)),
    (indices(1, 2, 1, 2, 3, size=30, dtype=INT8), (2, 3, 5)),
    (indices(0, 2, 3, size=4), (4,)),
    (indices(1, 2, 0, size=4), (4,)),
]


def _top_k(x: Host, k: int, axis: int) -> tuple[Host, Host]:
    positions = np.flip(np.argsort(-x, axis, kind="stable").take(range(k), axis), axis)
    return np.take_along_axis(x, positions, axis), positions


def _one_hot(
    like: Host,
    chosen: Host,
    classes: int,
    on_value: float = 1,
    off_value: float = 0,
    axis: int = -1,
    **_: Any,
) -> Host:
    hot = np.moveaxis(chosen[..., None] == np.arange(classes), -1, axis)
    return np.where(hot, on_value, off_value).astype(like.dtype)


_LIKE = integers(0)  # stands for the dtype and the Driver

CHECKS = [
    Check.of(
        kernels.max_unpool,
        _unpool,
        [Case(normal(*chosen.shape), chosen, sizes) for chosen, sizes in _UNPOOLINGS],
        lambda n: Case(normal(n, n, 28, 28), _pooled(n), (56, 56)),
        [
            Bad(Case(normal(1, 1, 2), [[[0, 4]]], 4), "index 4 is out of range", OutOfRangeError),
            Bad(Case(normal(1, 1, 2), [[[0]]], 4), "indices must have shape (1, 1, 2)"),
        ],
        # Each pixel's owner is cleared and read, and each claim reads and writes one.
    ),
    # Its kernel is that of gather.
    Check.combination(
        "max_unpool_backward",
        kernels.max_unpool_backward,
        _unpool_backward,
        [Case(normal(*chosen.shape[:2], *sizes), chosen) for chosen, sizes in _UNPOOLINGS],
        [Bad(Case(normal(1, 2, 4), [[[0]]]), "is not an unpooling")],
    ),
    Check.of(
        top_k,
        _top_k,
        [
            Case(integers(3, 151), 5, 1),
            Case(integers(2, 4, 19), 4, -2),
            Case(given([-np.inf, 2, -np.inf, np.inf]), 4, 0),
            Case(normal(0, 3), 2, 1),
        ],
        lambda n: Case(normal(n * n, 4000), 3, 1),
        [Bad(Case(normal(2, 3), 4, 1), "cannot take 4 values")],
    ),
    Check(
        "arange",
        lambda like, start, stop, step: arange(start, stop, step, like.dtype, driver=like.driver),
        lambda like, *bounds: np.arange(*bounds).astype(like.dtype),
        [Case(_LIKE, 0, 151, 1), Case(_LIKE, 7, -90, -3), Case(_LIKE, 3, 3, 1)],
        lambda n: Case(_LIKE, 0, n * n * 56 * 56, 1),
        [
            Bad(Case(_LIKE, 0, 3, 0), "not 0"),
            Bad(Case(_LIKE, 0, "3", 1), "takes numbers", DTypeError),
        ],
        dtypes=(INT64, FLOAT32, FLOAT16, FLOAT64, BFLOAT16),
    ),
    Check(
        "one_hot",
        lambda like, *args, **options: one_hot(*args, **options | {"dtype": like.dtype}),
        _one_hot,
        [
            Case(_LIKE, indices(3, 5, size=19), 19),
            Case(_LIKE, indices(2, 21, size=3, low=-1, dtype=INT8), 3, 7, -2, 1, ignore_index=-1),
            Case(_LIKE, indices(0, size=3), 3),
        ],
        lambda n: Case(_LIKE, indices(max(4 * n * n, 256), size=1000), 1000),
        [Bad(Case(_LIKE, [3], 3), "index 3 is out of range", OutOfRangeError)],
        dtypes=(FLOAT32, INT64, BFLOAT16, INT16),
    ),
]
