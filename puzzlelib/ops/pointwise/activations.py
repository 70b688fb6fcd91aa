"""The activations of activations.cl."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...autograd.precision import at_least_float32
from ...kernels.pointwise.functions import float_function
from ...opencl import Tensor
from .arithmetic import where
from .functions import softplus
from .record import Pointwise


def _activation(name: str, slope: Callable[..., Tensor] | None, **facts: Any) -> Pointwise:
    """`slope` is made of operations, for `create_graph`. It is None if the function is piecewise linear."""
    forward, backward = (
        partial(float_function, each, file="pointwise/activations.cl") for each in (name, f"{name}_backward")
    )
    derivative = {"x": lambda dy, x, *settings: backward(dy, x, *settings)}
    rule: Any = slope and (lambda dy, x, *settings: dy * slope(at_least_float32(x), *settings))
    return Pointwise(name, forward, derivative, create_graph=rule or "piecewise", **facts)


def _selu_slope(x: Tensor, alpha: float, gamma: float) -> Tensor:
    is_positive = x > 0  # where exp could overflow, and its gradient be 0 · infinity
    return gamma * where(is_positive, 1, alpha * where(is_positive, 0, x).exp())


def _hardswish_slope(x: Tensor) -> Tensor:
    return where(x <= -3, 0, where(x >= 3, 1, x / 3 + 0.5))


def _mish_slope(x: Tensor) -> Tensor:
    gate = softplus(x).tanh()
    return gate + x * x.sigmoid() * (1 - gate * gate)


selu = _activation(
    "selu",
    _selu_slope,
    settings={"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
    onnx="Selu",
    onnx_attributes=["alpha", "gamma"],
)
hardsigmoid = _activation(
    "hardsigmoid",
    None,
    settings={"slope": 1 / 6, "offset": 0.5},
    onnx="HardSigmoid",
    onnx_attributes=["alpha", "beta"],
)
hardswish = _activation("hardswish", _hardswish_slope, onnx="HardSwish")
mish = _activation("mish", _mish_slope, onnx="Mish")
