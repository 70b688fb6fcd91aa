"""Writes at indices, and scatters with a reduction."""

import numpy as np

from ....errors import OutOfRangeError
from ....kernels.movement.indices import IndexRule
from ....kernels.movement.put import count_each, last_of_each, put
from ....kernels.movement.scatter import Destinations
from ....kernels.pointwise.elementwise import convert
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT16, FLOAT32, INT8, INT32, INT64
from ...record import Array, Bad, Case, Check, Host, given, integers, normal
from ..cores.primitives import tokens
from .gather import indices

_UFUNCS: dict[str, np.ufunc] = {"prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _shuffle(values: Tensor, order: Tensor) -> Tensor:
    return put(values._new(), 0, order, IndexRule(len(values)), values)


def _shuffled(values: Host, order: Host) -> Host:
    if not np.array_equal(np.sort(order), np.arange(len(values))):
        raise ValueError("rows would be left unwritten")
    return values[np.argsort(order)]


def _permutation(size: int) -> Array:
    return Array((size,), lambda random: random.permutation(size), INT64)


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
        _shuffle,
        _shuffled,
        [Case(normal(*shape), _permutation(shape[0])) for shape in [(11, 37), (301, 1), (3, 601), (0, 3)]],
        lambda n: Case(normal(500 * n, 512), _permutation(500 * n)),
        [Bad(Case(normal(2, 3), given([0, 2], INT64)), "index 2 is out of range", OutOfRangeError)],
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
