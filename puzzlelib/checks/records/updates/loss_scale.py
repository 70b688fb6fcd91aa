"""The end of a step in mixed precision."""

from typing import Any

import numpy as np

from ....kernels.cores.multi_tensor import CHUNK
from ....kernels.updates.loss_scale import PATIENCE, LossScale
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT32, NARROW_FLOATS
from ...record import Array, Case, Check, Host, given, normal, wide
from .optimizers import layer_sizes


def _run(state: Tensor, *gradients: Tensor) -> Tensor:
    scale = LossScale(state)
    scale.find_overflow(gradients)
    scale.end_step()
    return state


def _next_state(state: Host, *gradients: Host) -> Any:
    scale, _, clean, unsettled, skips = state
    if not all(np.isfinite(each).all() for each in gradients):
        return np.array([scale / 2, 0, 0, unsettled + 1, skips + 1])
    return np.array(
        [scale * (2 if clean + 1 == PATIENCE else 1), 0, (clean + 1) % PATIENCE, unsettled, skips]
    )


def _state(clean: int = 7) -> Array:
    return wide(given([4, 0, clean, 1, 2]))


def _planted(size: int, place: int, value: float) -> Array:
    return given(np.where(np.arange(size) == place, value, 6e4))


CHECKS = [
    Check(
        "loss_scale",
        _run,
        _next_state,
        [
            Case(_state(), normal(7, 151), normal(0), _planted(33, 0, -6e4)),
            Case(_state(PATIENCE - 1), normal(3)),
            Case(_state(), normal(3), _planted(CHUNK + 5, CHUNK + 4, np.inf), normal(5)),
            Case(_state(PATIENCE - 1), _planted(151, 77, np.nan)),
        ],
        lambda n: Case(_state(), *map(normal, layer_sizes(n))),
        dtypes=(FLOAT32, *NARROW_FLOATS),
    )
]
