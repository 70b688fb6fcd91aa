"""Updates whose state, step counts, rate and loss scale are Tensors of their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....kernels.cores.multi_tensor import CHUNK, POINTERS
from ....kernels.updates.grad_scaler import adapt_scale, unscale
from ....kernels.updates.separate_state import update_separate
from ....kernels.updates.update_rules import ADAM
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT16, FLOAT32, INT32
from ...record import Array, Bad, Case, Check, Host, given, integers, normal, uniform, wide
from ..cores.multi_map import whole_chunks

_ODD = 1057, 0, 1, CHUNK + 5, 3
_BETAS, _DECAY, _EPS = (0.8, 0.99), 0.1, 1e-8
_SETTINGS = {"lr": 1, "betas": _BETAS, "eps": _EPS, "weight_decay": _DECAY, "decoupled_weight_decay": True}
_INTERVAL = 1000
_PER_MEMBER = 5  # a weight, its gradient, two averages and its step


def _members(sizes: Sequence[int], **more: Array) -> Case:
    arrays = [
        (normal(size), normal(size), normal(size), uniform(size), given(1 + 3 * index, FLOAT32))
        for index, size in enumerate(sizes)
    ]
    return Case(*(each for member in arrays for each in member), lr=wide(given(0.25)), **more)


def _run_update(*tensors: Tensor, **on_device: Tensor) -> Any:
    *columns, steps = (tensors[first::_PER_MEMBER] for first in range(_PER_MEMBER))
    update_separate(ADAM, columns, ADAM.numbers(_SETTINGS, 1), steps, **on_device)
    return columns if "scale" in on_device else [columns[0], *columns[2:]]


def _adamw(*arrays: Host, lr: Host, scale: Any = None, overflowed: Any = 0) -> Any:
    members = []
    for first in range(0, len(arrays), _PER_MEMBER):
        weight, gradient, mean, square, step = arrays[first : first + _PER_MEMBER]
        if overflowed != 1:
            gradient = gradient / (1 if scale is None else scale)
            mean = _BETAS[0] * mean + (1 - _BETAS[0]) * gradient
            square = _BETAS[1] * square + (1 - _BETAS[1]) * gradient**2
            root = np.sqrt(square / (1 - _BETAS[1] ** step))
            weight = weight * (1 - lr * _DECAY) - lr * mean / (1 - _BETAS[0] ** step) / (root + _EPS)
        members.append((weight, mean, square) if scale is None else (weight, gradient, mean, square))
    return tuple(each for column in zip(*members, strict=True) for each in column)


def _scaled(*gradients: Array, scale: float = 8, is_due: bool = False, factor: float = 1 / 8) -> Case:
    """The state is the scale and the overflow flag."""
    clean = given(_INTERVAL - 1, INT32) if is_due else integers(low=0, high=_INTERVAL - 1, dtype=INT32)
    return Case(*gradients, state=given([scale, 0], FLOAT32), clean=clean, factor=given(factor, FLOAT32))


def _run_scaler(*gradients: Tensor, state: Tensor, clean: Tensor, factor: Tensor) -> Any:
    scale, overflowed = state._view(()), state._view((), 1)
    unscale(gradients, overflowed, factor)
    adapt_scale(scale, clean, overflowed, 4, 0.25, _INTERVAL)
    return state, clean, gradients


def _scaler(*gradients: Host, state: Host, clean: Host, factor: Host) -> Any:
    (scale, _), is_bad = state, not all(np.isfinite(each).all() for each in gradients)
    grows = clean + 1 == _INTERVAL and 4 * scale <= np.finfo(np.float32).max
    moved = scale / 4 if is_bad else 4 * scale if grows else scale
    counted = 0 if is_bad else (clean + 1) % _INTERVAL
    return np.array([moved, is_bad]), counted, *(each * factor for each in gradients)


CHECKS = [
    Check(
        "update_separate",
        _run_update,
        _adamw,
        samples=[
            _members(_ODD, scale=given(4, FLOAT32), overflowed=given(0, FLOAT32)),
            _members([9 + index % 7 for index in range(POINTERS // _PER_MEMBER + 2)]),
            _members([5], scale=given(4, FLOAT32), overflowed=given(1, FLOAT32)),
        ],
        scaled=lambda n: _members(whole_chunks(n)),
        bad=[Bad(Case(*map(normal, (3, 3, 4, 3)), given(1, FLOAT32)), "gradient or state float32 (4,)")],
        dtypes=(FLOAT32, FLOAT16),
    ),
    Check(
        "grad_scaler",
        _run_scaler,
        _scaler,
        samples=[
            _scaled(*map(normal, _ODD), is_due=True),
            _scaled(normal(3), given(np.where(np.arange(CHUNK + 5) == CHUNK + 4, np.inf, 2)), is_due=True),
            _scaled(normal(7), factor=1),
            _scaled(normal(7), scale=2.0**127, is_due=True),
        ],
        scaled=lambda n: _scaled(*map(normal, whole_chunks(n))),
        dtypes=(FLOAT32, FLOAT16),
    ),
]
