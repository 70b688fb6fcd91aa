"""Padding, against np.pad."""

import math
from typing import Any

import numpy as np

from .... import kernels
from ....errors import DTypeError
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT16, INT64, UINT8
from ....opencl.shapes import Shape
from ...record import Bad, Case, Check, Host, integers, normal

_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _pairs(shape: Shape, padding: Shape) -> list[tuple[int, int]]:
    pairs = list(zip(padding[::2], padding[1::2], strict=True))
    return [(0, 0)] * (len(shape) - len(pairs)) + pairs[::-1]


def _pad(x: Host, padding: Shape, mode: str = "constant", value: float = 0, dtype: Any = None) -> Any:
    pairs = np.array(_pairs(x.shape, padding))
    options: Any = {"constant_values": value} if mode == "constant" else {"mode": _NUMPY_MODES[mode]}
    y = np.pad(x.astype(dtype or x.dtype), np.maximum(pairs, 0), **options)
    return y[tuple(slice(-min(a, 0), size + min(b, 0)) for size, (a, b) in zip(y.shape, pairs, strict=True))]


def _pad_backward(dy: Host, shape: Shape, padding: Shape, mode: str = "constant") -> Any:
    size = math.prod(shape)
    sources = _pad(np.arange(size).reshape(shape), padding, mode, size)
    return np.bincount(sources.ravel(), dy.ravel(), size + 1)[:size].reshape(shape).astype(float)


def _backward_case(shape: Shape, padding: Shape, mode: str) -> Case:
    padded = (size + sum(pair) for size, pair in zip(shape, _pairs(shape, padding), strict=True))
    return Case(normal(*padded), shape, padding, mode)


_SAMPLES = [
    ((2, 3, 5, 37), (2, 1, 0, 3), "constant"),
    ((3, 4, 21), (-2, 19, 1, -1), "constant"),
    ((2, 3, 4, 5), (4, 4, 3, 1, 1, 2), "reflect"),
    ((2, 151), (20, -3), "reflect"),
    ((2, 3, 1, 18), (17, 2, 2, 1, -1, 3), "replicate"),
    ((3, 1), (2, 3), "replicate"),
    ((2, 4, 19), (19, 3, 1, 4), "circular"),
    ((2, 0), (1, 2), "constant"),
    ((0, 3), (1, 1), "reflect"),
]

CHECKS = [
    Check.of(
        kernels.pad,
        _pad,
        [
            *(Case(integers(*shape, low=0, high=99), *settings) for shape, *settings in _SAMPLES),
            Case(integers(3, 5, low=0), (1, 2, 2, 0), value=7),
            Case(integers(2, 5, 37, low=0), (2, 1, 0, 3), "reflect", dtype=FLOAT16),
        ],
        lambda n: Case(normal(n, n, 56, 56), (1, 1, 1, 1), "reflect"),
        [
            Bad(Case(normal(2, 3), (1, 3), "reflect"), "at most 2 wide"),
            Bad(Case(normal(2, 0), (1, 0), "replicate"), "at most 0 wide"),
            Bad(Case(normal(2, 3), (-1, 1), "circular"), "cannot crop"),
            Bad(Case(normal(2, 3), (-2, -2)), "crops more"),
            Bad(Case(normal(3), (1, 1, 1, 1)), "a pair for each"),
            Bad(Case(normal(3), (1, 1), "mirror"), "'mirror'"),
            Bad(Case(normal(3), (1, 1), "reflect", 2), "takes a value"),
            Bad(Case(normal(3), (1, 1), dtype=UINT8), "only to a float type", DTypeError),
        ],
        dtypes=(FLOAT32, FLOAT16, FLOAT64, INT64, UINT8, BFLOAT16, INT16),
    ),
    Check.of(
        kernels.pad_backward,
        _pad_backward,
        [_backward_case(*sample) for sample in _SAMPLES],
        lambda n: _backward_case((n, n, 56, 56), (1, 1, 1, 1), "reflect"),
        [Bad(Case(normal(4), (3,), (1, 1)), "dy must have shape (5,)")],
    ),
]
