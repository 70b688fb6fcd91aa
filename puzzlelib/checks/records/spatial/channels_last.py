"""Pooling of channels-last images. The CPU schedule has none, and runs the same cases with channels first."""

from typing import Any

from ....kernels.spatial.pooling import Average, Pool
from ....opencl import Tensor
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT32, UINT8
from ...channels_last import from_last, to_last
from ...record import Case, Check, Host, integers
from .pooling import CHECKS as POOLINGS
from .pooling import max_backward_case

_REFERENCES = {check.name: check.reference for check in POOLINGS}


def _both_passes(kind: str, x: Tensor, dy: Tensor, *window: Any) -> tuple[Tensor, Tensor]:
    """The kinds are "average", and maxima whose places are "bytes" or "integers"."""
    is_last, average = x.driver.runtime.target.is_gpu, Average(False, None) if kind == "average" else None
    pool = Pool(window[:4], window[4], average, channels_last=is_last)
    y, dx = x._new(pool.output_shape(x.shape)), x._new()
    indices = None if average else y._new(y.shape, UINT8 if kind == "bytes" else INT32)
    pool.run((to_last(x, is_last),), (y, indices))
    pool._replace(is_backward=True).run((to_last(dy, is_last), indices), (dx,))
    return from_last(y, is_last), from_last(dx, is_last)


def _reference(kind: str, x: Host, dy: Host, *window: Any) -> Any:
    if kind != "average":
        return _REFERENCES["max_pool_with_bytes"](x, dy, *window)
    settings = *window[:3], window[4], False
    return _REFERENCES["avg_pool"](x, *settings), _REFERENCES["avg_pool_backward"](dy, x.shape, *settings)


def _case(kind: str, shape: tuple[int, ...], *window: Any) -> Case:
    return Case(kind, integers(*shape), max_backward_case(shape, *window).args[0], *window)


CHECKS = [
    Check(
        "nhwc_pool",
        _both_passes,
        _reference,
        [
            _case("integers", (2, 12, 9, 7), 3, 2, 1, 1, False),
            _case("integers", (0, 12, 9, 7), 3, 2, 1, 1, False),
            _case("bytes", (2, 5, 8, 19), (2, 3), (1, 3), (1, 1), (3, 2), True),
            _case("bytes", (1, 8, 5, 4, 7), (2, 2, 3), (2, 2, 1), 1, 1, False),
            _case("average", (2, 8, 8, 11), 3, 2, 1, 1, True),
        ],
        None,
        dtypes=(FLOAT32, FLOAT16, BFLOAT16),
        gpu_only=True,
    )
]
