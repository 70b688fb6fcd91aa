"""Sums, means, extremes and their positions."""

import math
from typing import Any

import numpy as np

from .... import kernels
from ....opencl import Shape, Tensor
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64
from ...record import Array, Bad, Case, Check, given, integers, normal

_ALL = FLOAT32, FLOAT16, FLOAT64, INT8, INT32, INT64, BFLOAT16, INT16
_ONE_AXIS: list[tuple[Shape, Any]] = [
    ((1000,), None),
    ((), None),
    ((37, 10), 1),
    ((3, 257), -1),
    ((20_011,), 0),
    ((5, 7, 19), 1),
    ((1201, 3), 0),
    ((0, 3), 1),
]
_AXES = [*_ONE_AXIS, ((3, 5, 7, 9), (0, 2, 3)), ((3, 5, 7, 9), (0, 2))]
_EXTREMES = [
    Case(given([2, 7, 7, 1, 1])),
    Case(given(np.arange(64))),
    Case(given(-np.arange(64))),
    *(Case(integers(*shape, low=-100, high=100), axis) for shape, axis in _ONE_AXIS),
]
_NOTHING = Bad(Case(normal(0, 3), 0), "no elements")


def _truths(shape: Shape, axis: Any, rare: int) -> Case:
    """About half of the results have one of the `rare` values among their terms, however many those are."""
    axes = range(len(shape)) if axis is None else np.atleast_1d(axis)
    share = 1 - 0.5 ** (1 / max(1, math.prod(shape[each] for each in axes)))
    values = Array(shape, lambda random: np.where(random.random(shape) < share, rare, 1 - rare) * -3)
    return Case(values, axis)


def _of_truths(name: str, rare: int) -> Check:
    return Check(
        name,
        getattr(Tensor, name),
        getattr(np, name),
        [_truths(shape, axis, rare) for shape, axis in [*_AXES, ((0, 3), 0)]],
        lambda n: _truths((n * n, 1000), 1, rare),
        dtypes=(FLOAT32, FLOAT16, INT64, BFLOAT16),
    )


def _one_row(n: int) -> Case:
    return Case(integers(4096 * n * n, low=-1, high=3))


def _rows(n: int) -> Case:
    return Case(normal(n * n, 1000), 1)


def _nan_masks(x: Tensor) -> list[Tensor]:
    """A NaN never passes a comparison, so kernels that must hand it on are checked by where it is."""
    results = kernels.relu(x), kernels.max_pool(x, 2)[0], x.max(3), x.min(3), x.sum(3), kernels.softmax(x)
    return [result != result for result in results]


def _expected_nan_masks(x: Any) -> tuple[Any, ...]:
    nan = np.isnan(x)
    pooled = nan.reshape(*x.shape[:2], x.shape[2] // 2, 2, x.shape[3] // 2, 2).any((3, 5))
    in_row = nan.any(3)
    return nan, pooled, in_row, in_row, in_row, np.broadcast_to(in_row[..., None], x.shape)


CHECKS = [
    Check(
        "sum",
        Tensor.sum,
        np.sum,
        [
            Case(integers(*shape, low=-2, high=4), axis)
            for shape, axis in [*_AXES, ((0, 3), 0), ((0, 3), None)]
        ],
        _one_row,
        [
            Bad(Case(normal(2, 3), (0, -2)), "repeated"),
            Bad(Case(normal(2), 1), "axis 1", IndexError),
        ],
        _ALL,
    ),
    Check(
        "mean",
        Tensor.mean,
        np.mean,
        [Case(normal(*shape, mean=2), axis) for shape, axis in _AXES],
        lambda n: Case(normal(128 * n, 16 * n, mean=2), 0),
    ),
    Check("max", Tensor.max, np.max, _EXTREMES, _rows, [_NOTHING], _ALL),
    Check("min", Tensor.min, np.min, _EXTREMES, _rows, [_NOTHING], (FLOAT32, INT64)),
    _of_truths("any", rare=1),
    _of_truths("all", rare=0),
    Check.of(kernels.argmax, np.argmax, _EXTREMES, _rows, [_NOTHING], _ALL),
    Check.of(kernels.argmin, np.argmin, _EXTREMES, _one_row, [_NOTHING], (FLOAT32, INT64)),
    Check(
        "extremes_with_positions",
        lambda x, axis=None: [each(x, axis, return_values=True) for each in (kernels.argmax, kernels.argmin)],
        lambda x, axis=None: (x.argmax(axis), x.max(axis), x.argmin(axis), x.min(axis)),
        _EXTREMES,
        scaled=None,
        dtypes=(FLOAT32, INT64),
    ),
    Check(
        "nan_propagation",
        _nan_masks,
        _expected_nan_masks,
        [
            Case(given([[[[1, np.nan, 0, 1], [5, 6, 2, 3], [1, 2, 3, 4], [5, 6, 7, np.nan]]]])),
            Case(normal(0, 1, 4, 4)),
        ],
        scaled=None,
    ),
]
