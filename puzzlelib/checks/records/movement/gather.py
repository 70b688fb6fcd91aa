"""Embeddings, gathers and their gradients."""

from typing import Any

import numpy as np

from ....errors import DTypeError, OutOfRangeError
from ....kernels.movement.embedding import embed, embed_backward
from ....kernels.movement.gather import gather, gather_backward, take, take_backward
from ....kernels.movement.indices import IndexRule
from ....opencl.dtypes import FLOAT32, INT8, INT32, INT64, UINT8, DType
from ....opencl.shapes import Shape
from ...record import Array, Bad, Case, Check, Host, Reads, integers, normal
from ..cores.primitives import UPPER_CHUNKS, add_rows, tokens


def indices(*shape: int, size: int, low: int = 0, dtype: DType = INT64) -> Array:
    return integers(*shape, low=low, high=size, dtype=dtype)


def _embed(weight: Host, chosen: Any, ignore_index: int | None = None) -> Host:
    return np.where((np.asarray(chosen) == ignore_index)[..., None], 0, weight[chosen])


def _embed_backward(dy: Host, chosen: Host, rows: int, ignore_index: int | None = None) -> Host:
    keys = np.where(chosen == ignore_index, -1, chosen.astype(np.int64))
    return add_rows(dy.reshape(chosen.size, dy.shape[-1]), keys, rows)


def _take_backward(dy: Host, axis: int, chosen: Host, rule: IndexRule, shape: Shape) -> Host:
    dx = np.zeros(shape)
    np.add.at(dx.reshape(-1), np.take(np.arange(dx.size).reshape(shape), chosen, axis), dy)
    return dx


def add_along_axis(dy: Host, axis: int, chosen: Host, size: int) -> Host:
    dx = np.zeros((*dy.shape[:axis], size, *dy.shape[axis + 1 :]))
    np.add.at(dx.reshape(-1), np.take_along_axis(np.arange(dx.size).reshape(dx.shape), chosen, axis), dy)
    return dx


# The shape of x, the axis and the indices.
_TAKES = [
    ((3, 7, 19), 1, indices(2, 5, size=7, low=-7)),
    ((5, 9), 1, indices(21, size=9, low=-9, dtype=INT8)),
    ((9,), 0, indices(size=9)),
    ((0, 4), 1, indices(3, size=4)),
]
_GATHERS = [
    ((3, 7, 5), 1, indices(3, 9, 5, size=7)),
    ((3, 50), 1, indices(3, 141, size=50, dtype=INT32)),
    ((5, 200), 1, indices(5, 1, size=200, dtype=UINT8)),
    ((4, 3), 0, indices(0, 3, size=4)),
]
_TABLE = normal(7, 3)

CHECKS = [
    Check.of(
        embed,
        _embed,
        samples=[
            Case(normal(11, 37), indices(3, 5, size=11)),
            Case(normal(3, 601), indices(4, size=3, low=-1, dtype=INT32), ignore_index=-1),
            Case(normal(200, 1), indices(37, size=200, dtype=UINT8), ignore_index=7),
            Case(_TABLE, [[6, 0]]),
            Case(_TABLE, indices(0, 2, size=7)),
        ],
        scaled=lambda n: Case(normal(500 * n, 512), indices(n, 512, size=500 * n)),
        bad=[
            Bad(Case(_TABLE, [0, -5]), "index -5 is out of range", OutOfRangeError),
            Bad(Case(_TABLE, [7], ignore_index=-1), "index 7 is out of range", OutOfRangeError),
            Bad(Case(_TABLE, normal(2)), "must be integers, got float32", DTypeError),
            Bad(Case(normal(7), [0]), "(rows, width)"),
            Bad(Case(_TABLE, [0], ignore_index=2**31), "fit into int32"),
        ],
        reads=Reads.IN_PART,
    ),
    Check.of(
        embed_backward,
        _embed_backward,
        samples=[
            Case(normal(3, 45, 19), tokens(3, 45, size=11, padding=0.7), 13),
            Case(normal(70, 3), indices(70, size=4, low=-1, dtype=INT8), 4, ignore_index=-1),
            Case(normal(9, 3), indices(9, size=3), 3, ignore_index=1),
            Case(normal(0, 3), indices(0, size=3), 3),
        ],
        scaled=lambda n: Case(normal(n, 512, 512), tokens(n, 512, size=500 * n, padding=0.25), 500 * n),
        bad=[
            Bad(Case(_TABLE, [0, 1], 5), "the indices' shape (2,)"),
            Bad(Case(normal(1, 3), [5], 5), "index 5 is out of range", OutOfRangeError),
        ],
        narrow=UPPER_CHUNKS,
    ),
    # Its kernels are those of embed and gather.
    Check.combination(
        "take",
        take,
        lambda x, axis, chosen, rule: np.take(x, chosen, axis),
        samples=[
            Case(normal(*shape), axis, chosen, IndexRule(shape[axis], wraps=True))
            for shape, axis, chosen in _TAKES
        ],
    ),
    Check.combination(
        "take_backward",
        take_backward,
        _take_backward,
        samples=[
            Case(
                normal(*shape[:axis], *chosen.shape, *shape[axis + 1 :]),
                *(axis, chosen, IndexRule(shape[axis], wraps=True), shape),
            )
            for shape, axis, chosen in _TAKES
        ],
    ),
    Check.of(
        gather,
        lambda x, axis, chosen: np.take_along_axis(x, chosen, axis),
        samples=[Case(normal(*shape), axis, chosen) for shape, axis, chosen in _GATHERS],
        scaled=lambda n: Case(normal(2 * n * n, 1000), 1, indices(2 * n * n, 1000, size=1000)),
    ),
    Check.of(
        gather_backward,
        add_along_axis,
        samples=[Case(normal(*chosen.shape), axis, chosen, shape[axis]) for shape, axis, chosen in _GATHERS],
        scaled=lambda n: Case(normal(256 * n, 100), 1, indices(256 * n, 100, size=1000), 1000),
        dtypes=(FLOAT32,),
        narrow=UPPER_CHUNKS,
    ),
]
