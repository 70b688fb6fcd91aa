"""Functions of floats: activations and built-ins, with their gradients."""

import functools
import math
from typing import Any

import numpy as np

from .... import kernels
from ....kernels.pointwise.functions import float_function
from ....opencl.dtypes import FLOAT32, FLOAT64
from ...record import Array, Check, integers, normal, pointwise, uniform

_check = functools.partial(pointwise, float_function)
# These lean on built-ins, whose vector forms for doubles are separate code in a driver.
_both = functools.partial(_check, dtypes=(FLOAT32, FLOAT64))

_GELU_SCALE, _CUBIC = math.sqrt(2 / math.pi), 0.044715


def _scores(*shape: int) -> Array:
    """Mostly small, with an exact zero, and ±100, whose exponential overflows."""

    def make(random: np.random.Generator) -> Any:
        values = 2 * random.standard_normal(shape, np.float32)
        values.flat[:3] = 0, 100, -100
        return values

    return Array(shape, make)


def fractions(*shape: int) -> Array:
    return uniform(*shape, low=0, high=1)


def _hundredths(*shape: int) -> Array:
    """Fractions that no rounding takes across the sigmoid of an integer."""
    return Array(shape, lambda random: (random.integers(0, 100, shape) + 0.5) / 100)


def _public(kernel: Any, reference: Any, *operands: Any) -> Check:
    return pointwise(lambda _, *args: kernel(*args), kernel.__name__, reference, *operands)


def sigmoid(x: Any) -> Any:
    return np.exp(-np.logaddexp(0, -x))


def _normal_share(x: Any) -> Any:
    return (1 + np.vectorize(math.erf, [float])(x / math.sqrt(2))) / 2


def _gelu_tanh(x: Any) -> Any:
    return np.tanh(_GELU_SCALE * (x + _CUBIC * x**3))


def _tanh_gelu_slope(x: Any) -> Any:
    return (1 + _gelu_tanh(x) + x * (1 - _gelu_tanh(x) ** 2) * _GELU_SCALE * (1 + 3 * _CUBIC * x**2)) / 2


CHECKS = [
    _both("exp", np.exp, normal),
    _check("exp_backward", np.multiply, normal, uniform),
    _both("log", np.log, uniform),
    _check("log_backward", np.divide, normal, uniform),
    _check("sqrt", np.sqrt, uniform),
    _check("sqrt_backward", lambda dy, y: 0.5 * dy / y, normal, uniform),
    _both("rsqrt", lambda x: x**-0.5, uniform),
    _check("rsqrt_backward", lambda dy, y: -0.5 * dy * y**3, normal, uniform),
    _both("sin", np.sin, _scores),
    _check("sin_backward", lambda dy, x: dy * np.cos(x), normal, _scores),
    _both("cos", np.cos, _scores),
    _check("cos_backward", lambda dy, x: -dy * np.sin(x), normal, _scores),
    _both("tanh", np.tanh, _scores),
    _check("tanh_backward", lambda dy, y: dy * (1 - y**2), normal, fractions),
    _check("sigmoid", sigmoid, _scores),
    _check("sigmoid_backward", lambda dy, y: dy * (y - y**2), normal, fractions),
    _check("silu", lambda x: x * sigmoid(x), _scores),
    _check("silu_backward", lambda dy, x: dy * (sigmoid(x) + x * sigmoid(x) * sigmoid(-x)), normal, _scores),
    _check("leaky_relu", lambda x, slope: np.maximum(x, slope * x), _scores, 0.25),
    _check("leaky_relu_backward", lambda dy, x, slope: dy * np.where(x > 0, 1, slope), normal, _scores, 0.25),
    _public(kernels.add_sign, lambda x, of, factor: x + factor * np.sign(of), normal, integers, 0.25),
    _public(kernels.mul_sign, lambda x, of: x * np.sign(of), normal, integers),
    _public(kernels.sample_sigmoid, lambda x, draw: 1.0 * (draw < sigmoid(x)), integers, _hundredths),
    _check("hardtanh", np.clip, integers, -1, 3),
    _check(
        "hardtanh_backward", lambda dy, x, low, high: dy * ((low < x) & (x < high)), normal, integers, -1, 3
    ),
    _both("elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), _scores, 1.5),
    _check(
        "elu_backward", lambda dy, x, alpha: dy * np.where(x > 0, 1, alpha * np.exp(x)), normal, _scores, 1.5
    ),
    _both(
        "softplus",
        lambda x, beta, top: np.where(beta * x > top, x, np.logaddexp(0, beta * x) / beta),
        _scores,
        2,
        6,
    ),
    _check(
        "softplus_backward",
        lambda dy, x, beta, top: dy * np.where(beta * x > top, 1, sigmoid(beta * x)),
        normal,
        _scores,
        2,
        6,
    ),
    _both("gelu", lambda x: x * _normal_share(x), _scores),
    _check(
        "gelu_backward",
        lambda dy, x: dy * (_normal_share(x) + x * np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)),
        normal,
        _scores,
    ),
    _both("tanh_gelu", lambda x: x * (1 + _gelu_tanh(x)) / 2, _scores),
    _check("tanh_gelu_backward", lambda dy, x: dy * _tanh_gelu_slope(x), normal, _scores),
]
