"""Random numbers, against Philox in NumPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .... import kernels
from ....kernels.pointwise.random import Stream, dropout_with_mask, manual_seed
from ....opencl.dtypes import FLOAT16, FLOAT32
from ....opencl.shapes import Shape
from ...record import Bad, Case, Check, Host, Reads, normal

SEED = 0x0123_4567_89AB_CDEF
_LOW = 0xFFFFFFFF


def philox(counter: list[Any], key: tuple[int, int]) -> list[Any]:
    """Philox4x32-10. The four words are integers or uint64 arrays below 2**32."""
    for step in range(10):
        key0, key1 = (key[0] + step * 0x9E3779B9) & _LOW, (key[1] + step * 0xBB67AE85) & _LOW
        first, second = counter[0] * 0xD2511F53, counter[2] * 0xCD9E8D57
        counter = [
            second >> 32 ^ counter[1] ^ key0,
            second & _LOW,
            first >> 32 ^ counter[3] ^ key1,
            first & _LOW,
        ]
    return counter


def _units(size: int, number: int = 0) -> Any:
    """Values in [0, 1), as (block, word, counter)."""
    counters = np.arange(-(-size // 64) * 16, dtype=np.uint64).reshape(-1, 16)
    words = philox([counters, 0, number & _LOW, number >> 32], (SEED & _LOW, SEED >> 32))
    return (np.stack(words, axis=1) >> 8) * 2.0**-24


def _laid_out(values: Host, shape: Shape) -> Host:
    return values.reshape(-1)[: math.prod(shape)].reshape(shape)


def _normal(out: Host, mean: float, std: float) -> Host:
    units = _units(out.size)
    radius, angle = np.sqrt(-2 * np.log(1 - units[:, ::2])), 2 * np.pi * units[:, 1::2]
    return mean + std * _laid_out(
        np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=2), out.shape
    )


def dropped(x: Host, p: float, stream: Stream = Stream(SEED, 0)) -> Any:  # noqa: B008
    return np.where(_laid_out(_units(x.size, stream.number), x.shape) < p, 0, x / (1 - p))


def seeded(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        manual_seed(SEED)
        return kernel(*args)

    return run


def _check(kernel: Any, reference: Any, arguments: tuple[Any, ...], bad: Bad, **more: Any) -> Check:
    samples = [Case(normal(*shape), *arguments) for shape in [(3, 7, 53), (), (0, 3), (65,)]]
    return Check(
        kernel.__name__,
        seeded(kernel),
        reference,
        samples,
        lambda n: Case(normal(n, n, 56, 56), *arguments),
        [bad],
        **more,
    )


CHECKS = [
    _check(
        kernels.fill_uniform,
        lambda out, low, high: low + (high - low) * _laid_out(_units(out.size), out.shape),
        (-1, 3),
        Bad(Case(normal(2), 1, 0), "low=1"),
        reads=Reads.NEVER,
    ),
    _check(
        kernels.fill_normal,
        _normal,
        (1, 2),
        Bad(Case(normal(2), 0, -1), "std"),
        reads=Reads.NEVER,
    ),
    _check(kernels.dropout, dropped, (0.25,), Bad(Case(normal(2), 1.5), "1.5")),
    _check(
        dropout_with_mask,
        lambda x, p: (dropped(x, p), _laid_out(_units(x.size), x.shape) >= p),
        (0.25,),
        Bad(Case(normal(2), 1.5), "1.5"),
        dtypes=(FLOAT32, FLOAT16),
    ),
    _check(
        kernels.dropout_backward,
        dropped,
        (0.75, Stream(SEED, 2**40 + 5)),
        Bad(Case(normal(2), -1, Stream(0, 0)), "-1"),
    ),
]
