"""The functions of activations.cl. Slopes are written out, since differences are wrong at a corner."""

from functools import partial
from typing import Any

import numpy as np

from ....kernels.pointwise.functions import float_function
from ....opencl.dtypes import FLOAT16, FLOAT32, FLOAT64
from ...record import Check, Host, normal, pointwise

_launcher = partial(float_function, file="pointwise/activations.cl")
_spread, _DTYPES = partial(normal, std=3), (FLOAT32, FLOAT16, FLOAT64)


def _checks(name: str, value: Any, slope: Any, *settings: float) -> list[Check]:
    def gradient(dy: Host, *others: Any) -> Any:
        return dy * slope(*others)

    return [
        pointwise(_launcher, name, value, _spread, *settings, dtypes=_DTYPES),
        pointwise(_launcher, f"{name}_backward", gradient, normal, _spread, *settings, dtypes=_DTYPES),
    ]


def _mish_gate(x: Host) -> Any:
    return np.tanh(np.logaddexp(0, x))


CHECKS = [
    *_checks(
        "selu",
        lambda x, alpha, gamma: gamma * np.where(x > 0, x, alpha * np.expm1(x)),
        lambda x, alpha, gamma: gamma * np.where(x > 0, 1, alpha * np.exp(x)),
        *(1.75, 1.25),
    ),
    *_checks(
        "hardsigmoid",
        lambda x, slope, offset: np.clip(slope * x + offset, 0, 1),
        lambda x, slope, offset: slope * (abs(slope * x + offset - 0.5) < 0.5),
        *(1 / 6, 0.5),
    ),
    *_checks(
        "hardswish",
        lambda x: x * np.clip(x + 3, 0, 6) / 6,
        lambda x: np.where(abs(x) < 3, x / 3 + 0.5, x > 0),
    ),
    *_checks(
        "mish",
        lambda x: x * _mish_gate(x),
        lambda x: _mish_gate(x) + x * (1 - _mish_gate(x) ** 2) / (1 + np.exp(-x)),
    ),
]
