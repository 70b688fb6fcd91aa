"""Standard deviations, products and log-sum-exp, each with its gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....kernels.reducing import statistics
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT16, FLOAT32, DType
from ...record import Array, Case, Check, Host, Reads, normal, uniform


def _deviation(x: Tensor, dy: Tensor, axis: int) -> Any:
    y, mean = statistics.spread(x, axis, True, 1, True)
    return y, statistics.spread_backward(dy, x, mean, axis, 1, y)


def _expected_deviation(x: Host, dy: Host, axis: int) -> Any:
    y = x.std(axis, ddof=1, keepdims=True)
    return y, dy * (x - x.mean(axis, keepdims=True)) / y / (x.shape[axis] - 1)


def _product(x: Tensor, dy: Tensor, axis: int) -> Any:
    y, *kept = statistics.product(x, axis, True)
    return y, statistics.product_backward(dy, x, *kept)


def _expected_product(x: Host, dy: Host, axis: int) -> Any:
    rows = np.moveaxis(x, axis, 0)
    before, after = np.ones_like(rows), np.ones_like(rows)
    before[1:], after[:-1] = rows[:-1].cumprod(0), rows[:0:-1].cumprod(0)[::-1]
    return x.prod(axis, keepdims=True), dy * np.moveaxis(before * after, 0, axis)


def _log_sum_exp(x: Tensor, dy: Tensor, axis: int) -> Any:
    y, *kept = statistics.log_sum_exp(x, axis, True)
    return y, statistics.log_sum_exp_backward(dy, x, *kept)


def _expected_log_sum_exp(x: Host, dy: Host, axis: int) -> Any:
    y = np.logaddexp.reduce(x, axis, keepdims=True)
    return y, dy * np.exp(x - y)


def _factors(*shape: int) -> Array:
    """Nearly all are ±1, so that long products stay in range. Some rows have one zero, and some two."""

    def make(random: np.random.Generator) -> Any:
        values = random.choice([-1.0, 1.0], shape)
        if values.size:
            count = 3 * values.size // max(shape)
            values.flat[random.integers(0, values.size, count)] = random.choice([0, 0.5, -0.75, 1.5], count)
        return values

    return Array(shape, make)


def _check(name: str, run: Any, reference: Any, values: Callable[..., Array], *other_dtypes: DType) -> Check:
    def case(axis: int, *shape: int) -> Case:
        upstream = uniform(*shape[:axis], 1, *shape[axis + 1 :])
        return Case(values(*shape), upstream, axis)

    return Check(
        name,
        run,
        reference,
        [case(1, 7, 257), case(1, 0, 5), case(1, 2, 20_011), case(0, 301, 19)],
        lambda n: case(1, n * n, 4000),
        dtypes=(FLOAT32, *other_dtypes),
        reads=Reads.LARGEST_TWICE,
    )


CHECKS = [
    _check("std", _deviation, _expected_deviation, lambda *shape: normal(*shape, mean=100), FLOAT16),
    _check("prod", _product, _expected_product, _factors),
    _check("logsumexp", _log_sum_exp, _expected_log_sum_exp, lambda *shape: normal(*shape, mean=100, std=3)),
]
