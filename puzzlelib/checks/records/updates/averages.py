"""Averaging and copying many Tensors."""

from typing import Any

from ....kernels.cores.multi_tensor import CHUNK, POINTERS
from ....kernels.updates.averages import average, copy_all
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT16, FLOAT32, INT64
from ...record import Bad, Case, Check, Host, given, normal
from .optimizers import layer_sizes

_ODD = 1057, 0, 1, CHUNK + 5, 3
_CROWD = [1 + index % 7 for index in range(POINTERS // 2 + 2)]


def _after(count: int, sizes: Any, share: float | None) -> Case:
    """Each average is followed by its newest value."""
    return Case(*(normal(size) for size in sizes for _ in range(2)), count=given(count, INT64), share=share)


def _run_average(*tensors: Tensor, count: Tensor, share: float | None) -> Any:
    average(tensors[::2], tensors[1::2], count, share)
    return tensors[::2]


def _average(*arrays: Host, count: Host, share: float | None) -> Any:
    if count < 0:
        return arrays[::2]
    weight = 1 / (count + 1) if share is None or count == 0 else share
    return tuple(
        (1 - weight) * old + weight * new for old, new in zip(arrays[::2], arrays[1::2], strict=True)
    )


def _run_copy(*tensors: Tensor, count: Tensor) -> Any:
    copies = [each._new() for each in tensors]
    copy_all(copies, tensors, count)
    return copies


CHECKS = [
    Check(
        "average_weights",
        _run_average,
        _average,
        samples=[_after(3, _ODD, None), _after(3, _CROWD, 0.1), _after(0, _ODD, 0.1), _after(-1, _ODD, 0.1)],
        scaled=lambda n: _after(3, layer_sizes(n), 0.1),
        bad=[
            Bad(
                Case(normal(3), normal(4), count=given(0, INT64), share=None), "cannot take a Tensor of shape"
            )
        ],
        dtypes=(FLOAT32, FLOAT16),
    ),
    Check(
        "copy_weights",
        _run_copy,
        lambda *arrays, count: arrays,
        samples=[Case(*map(normal, _ODD), count=given(0, INT64))],
        scaled=lambda n: Case(*map(normal, layer_sizes(n)), count=given(0, INT64)),
        dtypes=(FLOAT32, INT64),
    ),
]
