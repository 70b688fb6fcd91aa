"""The activations of activations.cl."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...kernels.pointwise.functions import float_function
from .record import Pointwise


def _activation(name: str, reference: Callable[..., Any], **facts: Any) -> Pointwise:
    forward, backward = (
        partial(float_function, each, file="pointwise/activations.cl") for each in (name, f"{name}_backward")
    )
    derivative = {"x": lambda dy, x, *settings: backward(dy, x, *settings)}
    return Pointwise(name, forward, derivative, reference=reference, **facts)


selu = _activation(
    "selu",
    lambda x, alpha, gamma: gamma * np.where(x > 0, x, alpha * np.expm1(x)),
    settings={"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
    onnx="Selu",
    onnx_attributes=["alpha", "gamma"],
)
hardsigmoid = _activation(
    "hardsigmoid",
    lambda x, slope, offset: np.clip(slope * x + offset, 0, 1),
    settings={"slope": 1 / 6, "offset": 0.5},
    onnx="HardSigmoid",
    onnx_attributes=["alpha", "beta"],
)
hardswish = _activation("hardswish", lambda x: x * np.clip(x + 3, 0, 6) / 6, onnx="HardSwish")
mish = _activation("mish", lambda x: x * np.tanh(np.logaddexp(0, x)), onnx="Mish")
