"""Running sums, products and extremes."""

from collections.abc import Callable

import numpy as np

from ....kernels.cores.cumulative import cummax, cummin, cumprod, cumprod_backward, cumsum, logcumsumexp
from ....opencl.dtypes import FLOAT32, INT64
from ...record import FLOATS, Array, Case, Check, Host, integers, normal, uniform

# Lines in several blocks; many in a group, beside each other or apart; one element; none.
_SHAPES = [((2, 4111), 1), ((37, 5), 1), ((2, 300, 19), 1), ((7, 29, 3), 1), ((1,), 0), ((0, 3), 1)]


def _cumsum(x: Host, axis: int, reverse: bool = False) -> Host:
    return np.flip(np.cumsum(np.flip(x, axis), axis), axis) if reverse else np.cumsum(x, axis)


def _cumprod_backward(dy: Host, x: Host, y: Host, axis: int) -> Host:
    sums, x, y = (np.moveaxis(each, axis, 0).copy() for each in (dy, x, y))
    for i in reversed(range(len(x) - 1)):
        sums[i] += x[i + 1] * sums[i + 1]
    sums[1:] *= y[:-1]
    return np.moveaxis(sums, 0, axis)


def _factors(*shape: int) -> Array:
    """Whose products are exact and stay in range. Some of the last are 0."""

    def make(random: np.random.Generator) -> Host:
        powers = 2.0 ** random.integers(-2, 3, shape)
        ratios = powers / np.roll(powers, 1, min(1, len(shape) - 1)) * random.choice([-1, 1], shape)
        return np.where(np.arange(ratios.size).reshape(shape) == ratios.size - 3, 0, ratios)

    return Array(shape, make)


def _large(*operands: Callable[..., Array]) -> Callable[[int], Case]:
    return lambda n: Case(*(each(n * n, 1000) for each in operands), 1)


CHECKS = [
    Check.of(
        cumsum,
        _cumsum,
        [Case(integers(*shape), axis, bool(index % 2)) for index, (shape, axis) in enumerate(_SHAPES)],
        _large(integers),
        dtypes=(FLOAT32, INT64, *FLOATS[1:]),
    ),
    Check.of(
        cumprod,
        np.cumprod,
        [Case(_factors(*shape), axis) for shape, axis in _SHAPES],
        _large(_factors),
        dtypes=FLOATS[:2],
    ),
    Check.of(
        cumprod_backward,
        _cumprod_backward,
        [Case(normal(*shape), _factors(*shape), uniform(*shape), axis) for shape, axis in _SHAPES],
        _large(normal, _factors, uniform),
        dtypes=FLOATS[:2],
    ),
    *(
        Check.of(
            scan,
            ufunc.accumulate,
            [Case(normal(*shape), axis) for shape, axis in _SHAPES],
            _large(normal),
            dtypes=FLOATS[:1],
        )
        for scan, ufunc in ((cummax, np.maximum), (cummin, np.minimum), (logcumsumexp, np.logaddexp))
    ),
]
