"""Activations by name, PReLU, and dropout of whole maps."""

from typing import Any

import numpy as np

from .... import kernels
from ....kernels.pointwise.random import Stream
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from ...record import Bad, Case, Check, Host, integers, normal, per_channel, uniform
from .random import SEED, dropped, seeded

_ONE = (FLOAT32,)
_FUNCTIONS: dict[str, Any] = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "leaky_relu": lambda x, slope=0.01: np.maximum(x, slope * x),
    "elu": lambda x, alpha=1: np.where(x > 0, x, alpha * np.expm1(x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "clip": lambda x, low=0, high=6: np.clip(x, low, high),
}
_SETTINGS: list[tuple[Any, ...]] = [*((name,) for name in _FUNCTIONS), ("elu", 1.5), ("clip", -1, 0.5)]


def _function(x: Host, name: str, *settings: float) -> Any:
    return _FUNCTIONS[name](x, *settings)


def _slope(dy: Host, x: Host, *settings: Any) -> Any:
    return dy * (_function(x + 1e-6, *settings) - _function(x - 1e-6, *settings)) / 2e-6


def _slope_gradient(dy: Host, x: Host, slopes: Host) -> Any:
    return np.moveaxis(dy * np.minimum(x, 0), 1, 0).reshape(len(slopes), -1).sum(1)


def _prelu_check(kernel: Any, reference: Any, inputs: int) -> Check:
    def case(slopes: int, *shape: int) -> Case:
        return Case(*[normal(*shape, mean=-0.5)] * inputs, uniform(slopes))

    bad = Bad(case(3, 2, 4), "expected 3 channels")
    samples = [case(3, 2, 3, 5, 7), case(1, 2, 3, 37), case(19, 7, 19)]
    return Check.of(kernel, reference, samples, lambda n: case(n, n, n, 56, 56), [bad], _ONE)


def _dropped_maps(x: Host, p: float, stream: Stream = Stream(SEED, 0)) -> Any:  # noqa: B008
    return x * dropped(np.ones(x.shape[:2] + (1,) * (x.ndim - 2)), p, stream)


CHECKS = [
    Check.combination(
        "activation",
        kernels.activation,
        _function,
        [Case(normal(7, 19, std=3), *settings) for settings in _SETTINGS],
        [
            Bad(Case(normal(2), "swish"), "'swish'"),
            Bad(Case(normal(2), "relu", 1), "0 settings"),
        ],
    ),
    Check.combination(
        "activation_backward",
        lambda dy, x, *settings: kernels.activation_backward(dy, kernels.activation(x, *settings), *settings),
        _slope,
        [Case(normal(7, 19), normal(7, 19, std=3), *settings) for settings in _SETTINGS],
        [Bad(Case(normal(2), normal(2), "leaky_relu", -1), "negative factor")],
    ),
    _prelu_check(kernels.prelu, lambda x, slopes: np.where(x > 0, x, x * per_channel(slopes, x)), 1),
    _prelu_check(
        kernels.prelu_backward_data, lambda dy, x, s: np.where(x > 0, dy, dy * per_channel(s, x)), 2
    ),
    _prelu_check(kernels.prelu_backward_slopes, _slope_gradient, 2),
    Check(
        "dropout2d",
        seeded(kernels.dropout2d),
        _dropped_maps,
        [Case(normal(3, 7, 5, 9), 0.25), Case(normal(0, 7, 19), 0.25)],
        lambda n: Case(normal(n, n, 56, 56), 0.25),
        [Bad(Case(integers(3, 7), 0.5), "spatial axes")],
        (FLOAT32, FLOAT16, BFLOAT16),
    ),
    Check.combination(
        "dropout2d_backward",
        kernels.dropout2d_backward,
        _dropped_maps,
        [Case(normal(3, 7, 19), 0.75, Stream(SEED, 5))],
    ),
]
