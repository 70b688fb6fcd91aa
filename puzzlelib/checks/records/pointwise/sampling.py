"""Random integers and draws from weights, against Philox in NumPy."""

import math
from typing import Any

import numpy as np

from ....errors import DTypeError
from ....kernels.pointwise.elementwise import convert
from ....kernels.pointwise.random import fill_fractions
from ....kernels.pointwise.sampling import multinomial, randint
from ....opencl.dtypes import FLOAT32, INT64
from ....opencl.shapes import Shape
from ...record import Array, Bad, Case, Check, Host, Reads, given, integers, normal
from .random import SEED, _laid_out, _units, philox, seeded

_LIKE = integers(0)  # stands for the Driver


def _bits(shape: Shape) -> Any:
    """128 for each element, as Python's integers."""
    counters = np.arange(math.prod(shape), dtype=np.uint64).reshape(shape)
    words = philox([counters, 0, 0, 0], (SEED % 2**32, SEED >> 32))
    return sum(np.asarray(word).astype(object) << 32 * place for place, word in enumerate(words))


def _randint(like: Host, low: int, high: int, shape: Shape) -> Host:
    return np.asarray(low + (_bits(shape) * (high - low) >> 128), np.int64)


def _multinomial(weights: Host, count: int, replacement: bool) -> Host:
    size = weights.shape[1]
    if replacement:
        scale = 2.0 ** (62 - size.bit_length())
        sums = np.cumsum((weights / weights.max(1, keepdims=True) * scale).astype(np.int64), 1)
        drawn = (_bits((len(weights), count)) * sums[:, -1:].astype(object) >> 128).astype(np.int64)
        return np.asarray((sums[:, None] <= drawn[..., None]).sum(2))
    waits = -np.log1p(-(_bits(weights.shape) >> 64).astype(float) / 2**64)
    return np.argsort(waits / weights, kind="stable").take(range(count), 1)


def _weights(*shape: int) -> Array:
    """Every third is 0."""
    return Array(shape, lambda random: random.integers(1, 9, shape) * (np.arange(shape[-1]) % 3 != 2), INT64)


CHECKS = [
    Check.combination(
        "fill_fractions",
        seeded(fill_fractions),
        lambda out, bits: np.floor(_laid_out(_units(out.size), out.shape) * 2**bits) / 2**bits,
        [Case(normal(3, 53), 8), Case(normal(0, 3), 11)],
    ),
    Check(
        "randint",
        seeded(lambda like, *bounds: randint(*bounds, driver=like.driver)),
        _randint,
        [Case(_LIKE, -3, 11, (7, 53)), Case(_LIKE, -(2**62), 2**63, (9,)), Case(_LIKE, 0, 1, (0, 3))],
        lambda n: Case(_LIKE, 0, 1000, (n, n, 256)),
        [
            Bad(Case(_LIKE, 3, 3, ()), "no integer from low=3"),
            Bad(Case(_LIKE, 0, 2.5, ()), "must be an integer", DTypeError),
        ],
        dtypes=(FLOAT32,),
        reads=Reads.NEVER,
    ),
    Check.combination(
        "multinomial",
        seeded(lambda weights, *settings: multinomial(convert(weights, FLOAT32), *settings)),
        _multinomial,
        [Case(_weights(5, 37), 4, False), Case(_weights(0, 3), 1, False), Case(_weights(3, 19), 50, True)],
        [
            Bad(Case(given([[1, 1], [1, -1]], INT64), 1, False), "weight 1 of row 1 is negative"),
            Bad(Case(given([[1, 1], [1, 0]], INT64), 2, False), "row 1 of the weights needs at least 2"),
            Bad(Case(given([1, 1], INT64), 3, False), "cannot draw 3 samples without replacement"),
        ],
    ),
]
