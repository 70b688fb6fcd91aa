"""The activations of activations.cl."""

from functools import partial
from typing import Any

from ...kernels.pointwise.functions import float_function
from .record import Pointwise


def _activation(name: str, **facts: Any) -> Pointwise:
    forward, backward = (
        partial(float_function, each, file="pointwise/activations.cl") for each in (name, f"{name}_backward")
    )
    derivative = {"x": lambda dy, x, *settings: backward(dy, x, *settings)}
    return Pointwise(name, forward, derivative, **facts)


selu = _activation(
    "selu",
    settings={"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
    onnx="Selu",
    onnx_attributes=["alpha", "gamma"],
)
hardsigmoid = _activation(
    "hardsigmoid",
    settings={"slope": 1 / 6, "offset": 0.5},
    onnx="HardSigmoid",
    onnx_attributes=["alpha", "beta"],
)
hardswish = _activation("hardswish", onnx="HardSwish")
mish = _activation("mish", onnx="Mish")
