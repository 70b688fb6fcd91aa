"""Writes at indices, and scatters with a reduction."""

import numpy as np

from ....errors import OutOfRangeError
from ....kernels.movement.indices import IndexRule
from ....kernels.movement.put import count_each, last_of_each, put
from ....kernels.movement.scatter import Destinations
from ....kernels.pointwise.elementwise import convert
from ....kernels.pointwise.ranges import arange
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT16, FLOAT32, INT8, INT32, INT64
from ...record import Array, Bad, Case, Check, Host, given, integers, normal
from ..cores.primitives import tokens
from .gather import indices

_UFUNCS: dict[str, np.ufunc] = {"prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _backwards(values: Tensor) -> Tensor:
    order = arange(len(values) - 1, -1, -1, INT32, driver=values.driver)
    return put(values._new(), 0, order, IndexRule(len(values)), values)


def _put_last(y: Tensor, chosen: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    rule = IndexRule(y.shape[1], wraps=True)
    put(y, 1, last_of_each(chosen, rule), IndexRule(rule.size, ignored=-1), values)
    return y, count_each(chosen, rule)


def _last_put(y: Host, chosen: Host, values: Host) -> tuple[Host, Host]:
    y = y.copy()
    y[:, chosen] = values
    return y, np.bincount(chosen.astype(np.int64) % max(y.shape[1], 1), minlength=y.shape[1])


def _reduced(source: Host, keys: Host, onto: Host, reduction: str) -> Host:
    onto = onto.copy()
    _UFUNCS[reduction].at(onto, keys, source)
    return onto


def _signs(*shape: int) -> Array:
    return Array(shape, lambda random: random.choice([-1, 1], shape))


CHECKS = [
    Check(
        "put",
        _backwards,
        np.flipud,
        [Case(normal(*shape)) for shape in [(11, 37), (301, 1), (3, 601), (0, 3)]],
        lambda n: Case(normal(500 * n, 512)),
        dtypes=(FLOAT32, FLOAT16),
    ),
    Check.combination(
        "put_last",
        _put_last,
        _last_put,
        [
            Case(normal(3, 7, 5), indices(301, size=5, low=-2, dtype=INT8), normal(3, 301, 5)),
            Case(normal(3, 7, 5), indices(0, size=5), normal(3, 0, 5)),
        ],
        [Bad(Case(normal(1, 2), given([0, 2], INT64), normal(1, 2)), "index 2 is out", OutOfRangeError)],
    ),
    # Its kernels are those of scatter_sum, with another operator.
    Check.combination(
        "segment_reduce",
        lambda source, keys, onto, how: Destinations.of(keys, len(onto)).reduce(how, source, convert(onto)),
        _reduced,
        [
            Case(normal(150, 19), tokens(150, size=9, padding=0.6, dtype=INT32), normal(11, 19), "max"),
            Case(normal(0, 3), integers(0, dtype=INT32), normal(2, 3), "max"),
            Case(normal(150, 1), tokens(150, size=9, padding=0.6, dtype=INT32), normal(11, 1), "min"),
            Case(_signs(150, 3), tokens(150, size=9, padding=0.6, dtype=INT32), normal(11, 3), "prod"),
        ],
    ),
]
