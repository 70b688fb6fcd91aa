"""The norm of many gradients, and clipping and clearing them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ....errors import DTypeError, GradientError
from ....kernels.cores.multi_tensor import CHUNK, POINTERS
from ....kernels.updates import gradients
from ....kernels.updates.loss_scale import SCALE, LossScale
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT16, FLOAT32
from ...record import Bad, Case, Check, Host, Reads, given, integers, normal
from .optimizers import layer_sizes

_ODD = [normal(7, 151), normal(0, 3), normal(), normal(CHUNK + 5), normal(3)]
_CROWD = [normal(1 + index % 7) for index in range(POINTERS + 2)]
_SCALING = given([8, 0, 7, 1, 2], FLOAT32)  # the state of a LossScale


def _layers(n: int, **settings: Any) -> Case:
    return Case(*map(normal, layer_sizes(n)), **settings)


def _norm(*arrays: Host, norm_type: float = 2) -> Any:
    return np.linalg.norm(np.concatenate([array.reshape(-1) for array in arrays]), norm_type)


def _run_clip_norm(*tensors: Tensor, scaling: Tensor | None = None, **settings: Any) -> Any:
    scale = None if scaling is None else LossScale(scaling)
    return gradients.clip_norm(tensors, norm_type=2, scale=scale, **settings), tensors


def _clip_norm(*arrays: Host, max_norm: float, scaling: Host | None = None) -> Any:
    norm = _norm(*arrays) / (1 if scaling is None else scaling[SCALE])
    return norm, *(array * min(1, max_norm / (norm + 1e-6)) for array in arrays)


def _on_all(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """It takes the Tensors as one list, and writes them."""
    return lambda *tensors, **settings: (kernel(tensors, **settings), tensors)


CHECKS = [
    Check(
        "gradient_norm",
        lambda *tensors, norm_type=2: gradients.gradient_norm(tensors, norm_type),
        _norm,
        samples=[
            *(Case(*_ODD, norm_type=order) for order in (2, 1, 2.5, math.inf)),
            Case(*_CROWD),
            Case(normal(0, 3)),
        ],
        scaled=_layers,
        bad=[
            Bad(Case(normal(3), norm_type=0), "norm_type must be above 0"),
            Bad(Case(normal(3), integers(3, dtype=np.int32)), "gradient must be a float Tensor", DTypeError),
        ],
    ),
    Check(
        "norm_of_each",
        lambda *tensors, norm_type=2: gradients.norm_of_each(tensors, norm_type),
        lambda *arrays, norm_type=2: np.array(
            [_norm(each, np.zeros(1), norm_type=norm_type) for each in arrays]
        ),
        samples=[Case(*_ODD), Case(*_ODD, norm_type=math.inf), Case(*_CROWD, norm_type=2.5)],
        scaled=lambda n: _layers(max(n, 12)),
        bad=[Bad(Case(normal(3), norm_type=-1), "norm_type must not be negative")],
        dtypes=(FLOAT32, FLOAT16),
    ),
    Check(
        "clip_gradient_norm",
        _run_clip_norm,
        _clip_norm,
        samples=[
            Case(*_ODD, max_norm=3),
            Case(*_ODD, max_norm=1000),
            Case(normal(0), max_norm=1),
            *(Case(*_ODD, max_norm=limit, scaling=_SCALING) for limit in (3, 30)),
        ],
        # With any other limit, only the first of the timed calls would have to scale.
        scaled=lambda n: _layers(max(n, 12), max_norm=0),
        bad=[
            Bad(Case(normal(3), max_norm=-1), "max_norm must not be negative"),
            Bad(Case(given([1, math.inf]), max_norm=1, finite=True), "of order 2 is inf", GradientError),
        ],
        reads=Reads.TWICE,
    ),
    Check(
        "clip_gradient_values",
        _on_all(gradients.clip_values),
        lambda *arrays, clip_value: tuple(np.clip(array, -clip_value, clip_value) for array in arrays),
        samples=[Case(*_ODD, clip_value=0.5)],
        scaled=lambda n: _layers(n, clip_value=0.5),
        bad=[Bad(Case(normal(3), clip_value=None), "clip_value must be a number", DTypeError)],
        dtypes=(FLOAT32,),
    ),
    Check(
        "clear_gradients",
        _on_all(gradients.clear),
        lambda *arrays: tuple(map(np.zeros_like, arrays)),
        samples=[Case(*_ODD)],
        scaled=_layers,
        dtypes=(FLOAT32,),
        reads=Reads.NEVER,
    ),
]
