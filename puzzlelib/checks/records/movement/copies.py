"""Copies that join, split, repeat and reorder."""

from typing import Any

import numpy as np

from .... import kernels
from ....errors import DTypeError
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32
from ....opencl.shapes import Shape
from ...record import Bad, Case, Check, Host, integers, normal

_ONE = (FLOAT32,)  # all of these run the copy that `astype` and `transpose` check in each dtype


def _depth_concat(*parts: Host) -> Host:
    sizes = np.max([part.shape[2:] for part in parts], axis=0)
    spare = ([0, 0, *(sizes - part.shape[2:])] for part in parts)
    padded = [np.pad(x, [(n // 2, n - n // 2) for n in extra]) for x, extra in zip(parts, spare, strict=True)]
    return np.concatenate(padded, 1)


def _depth_split(dy: Host, shapes: list[Shape]) -> Any:
    owners = _depth_concat(*(np.full(shape, number + 1) for number, shape in enumerate(shapes)))
    return tuple(dy[owners == number + 1].reshape(shape) for number, shape in enumerate(shapes))


CHECKS = [
    Check.of(
        kernels.transpose,
        lambda x, axes, out=None, dtype=None: np.transpose(x, axes).astype(dtype or x.dtype),
        [
            Case(integers(37, 67), None, integers(67, 37)),
            Case(integers(2, 3, 19, 23), (0, 2, 3, 1)),
            Case(integers(2, 19, 23, 3), (0, 3, 1, 2)),
            Case(integers(3, 4, 5, 6), (2, 0, 1, 3)),
            Case(integers(3, 4, 5, 6), (3, 1, 0, 2)),
            Case(integers(0, 3), (1, 0)),
            Case(integers(2, 3, 19, 23), (0, 2, 3, 1), dtype=FLOAT16),
            Case(integers(2, 19, 23, 3), (0, 3, 1, 2), dtype=FLOAT32),
        ],
        lambda n: Case(normal(n, n, 56, 56), (0, 2, 3, 1)),
        [
            Bad(Case(normal(2, 3, 4), (0, 1)), "all 3 axes"),
            Bad(Case(normal(2, 3), None, integers(3, 2, dtype=INT32)), "out must be float32", DTypeError),
        ],
        (FLOAT32, FLOAT16, FLOAT64, INT8, BFLOAT16, INT16),
    ),
    Check.of(kernels.moveaxis, np.moveaxis, [Case(integers(3, 4, 5, 6), 0, -2)], None, dtypes=_ONE),
    Check.of(kernels.swapaxes, np.swapaxes, [Case(integers(3, 4, 5, 6), 0, -2)], None, dtypes=_ONE),
    Check(
        "concatenate",
        lambda a, b, axis: kernels.concatenate([a, b], axis),
        lambda a, b, axis: np.concatenate([a, b], axis),
        [
            Case(integers(3, 2, 19), integers(3, 5, 19), 1),
            Case(integers(7, 1), integers(7, 2), -1),
            Case(integers(0, 3), integers(2, 3), 0),
        ],
        lambda n: Case(normal(n, n, 56, 56), normal(n, n, 56, 56), 1),
        [Bad(Case(normal(2, 3), normal(3, 3), 1), "differ outside axis 1")],
        _ONE,
    ),
    Check.of(
        kernels.split,
        lambda x, sizes, axis: tuple(np.split(x, np.cumsum(sizes)[:-1], axis)),
        [Case(integers(3, 7, 19), (2, 0, 5), 1), Case(integers(7, 3), (1, 2), -1)],
        lambda n: Case(normal(n, 2 * n, 56, 56), (n, n), 1),
        [Bad(Case(normal(2, 5), (2, 4), 1), "(2, 4) do not add up")],
        _ONE,
    ),
    Check.of(
        kernels.tile,
        lambda x, repeats, axis: np.concatenate([x] * repeats, axis),
        [Case(integers(3, 5, 19), 3, 1), Case(integers(5, 19), 2, -1), Case(integers(5, 1), 19, 1)],
        lambda n: Case(normal(n, n, 56, 56), 2, 1),
        [Bad(Case(normal(2), -1, 0), "negative")],
        _ONE,
    ),
    Check(
        "depth_concat",
        lambda *parts: kernels.depth_concat(parts),
        _depth_concat,
        [
            Case(integers(2, 3, 7, 19), integers(2, 1, 4, 22), integers(2, 2, 7, 22)),
            Case(integers(0, 3, 5), integers(0, 1, 2)),
        ],
        lambda n: Case(normal(n, n, 56, 56), normal(n, n // 2, 56, 56)),
        [Bad(Case(normal(2, 3, 4), normal(3, 3, 4)), "one batch size")],
        _ONE,
    ),
    Check.of(
        kernels.depth_split,
        _depth_split,
        [Case(integers(n, 4, 7, 22), [(n, 3, 7, 19), (n, 1, 4, 22)]) for n in (2, 0)],
        lambda n: Case(normal(n, 2 * n, 56, 56), [(n, n, 56, 56), (n, n, 54, 54)]),
        [Bad(Case(normal(2, 4, 7), [(2, 3, 7)]), "do not join")],
        _ONE,
    ),
]
