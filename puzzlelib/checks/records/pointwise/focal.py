"""The focal loss."""

from functools import partial
from typing import Any

import numpy as np

from ....kernels.pointwise.functions import float_function
from ...record import Host, normal, pointwise, uniform

_STEP = 1e-6  # of central differences, in float64
_launcher = partial(float_function, file="pointwise/detection.cl")
_operands = partial(normal, std=3), partial(uniform, low=0, high=1), 0.25, 0.75


def _loss(x: Host, target: Host, of_yes: float, of_no: float, gamma: float) -> Any:
    miss = target / (1 + np.exp(x)) + (1 - target) / (1 + np.exp(-x))
    return (of_yes * target + of_no * (1 - target)) * (np.logaddexp(0, x) - x * target) * miss**gamma


def _by_logit(dy: Host, x: Host, *others: Any) -> Any:
    return dy * (_loss(x + _STEP, *others) - _loss(x - _STEP, *others)) / (2 * _STEP)


def _by_target(dy: Host, x: Host, target: Host, *settings: float) -> Any:
    return dy * (_loss(x, target + _STEP, *settings) - _loss(x, target - _STEP, *settings)) / (2 * _STEP)


CHECKS = [
    pointwise(_launcher, "focal_loss", _loss, *_operands, 2.0),
    pointwise(_launcher, "focal_loss_backward", _by_logit, normal, *_operands, 1.5),
    pointwise(_launcher, "focal_target_backward", _by_target, normal, *_operands, 2.0),
]
