"""Functions of floats, activations among them. They turn integers into float32."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ... import kernels
from ...autograd.precision import at_least_float32
from ...kernels.pointwise.functions import float_function
from ...opencl.dtypes import NARROW_FLOATS, rounded
from ...opencl.tensor import Tensor
from ..higher_order import recorded_sum_to
from ..operands import as_tensor
from ..record import Op
from .arithmetic import where
from .record import Pointwise

_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


def _function(name: str, reads: str, slope: Callable[..., Tensor] | None, **facts: Any) -> Pointwise:
    """`name` and `name_backward` of functions.cl. The gradient `reads` x or, where that is enough, y.

    The next layer usually keeps y anyway. `slope` takes the same and is made of operations, for
    `create_graph`. It is None if the function is piecewise linear.
    """
    backward = partial(float_function, f"{name}_backward")

    def reading(derivative: Callable[..., Tensor]) -> Any:
        return {
            "x": lambda dy, x, *settings: derivative(dy, x, *settings),
            "y": lambda dy, y, *settings: derivative(dy, y, *settings),
        }[reads]

    rule = reading(partial(_by_slope, slope)) if slope else "piecewise"
    return Pointwise(
        name, partial(float_function, name), {"x": reading(backward)}, create_graph=rule, **facts
    )


def _by_slope(slope: Callable[..., Tensor], dy: Tensor, kept: Tensor, *settings: float) -> Tensor:
    return dy * slope(at_least_float32(kept), *settings)


def _silu_slope(x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return gate * (1 + x * (1 - gate))


def _gelu_slope(x: Tensor) -> Tensor:
    return (1 + erf(x * math.sqrt(0.5))) / 2 + x * _NORMAL_PEAK * (x * x / -2).exp()


def _tanh_gelu_slope(x: Tensor) -> Tensor:
    linear, cubic = 4 * _NORMAL_PEAK * x, 0.044715 * x * x
    gate = (linear * (1 + cubic)).sigmoid()
    return gate * (1 + (1 - gate) * linear * (1 + 3 * cubic))


def _elu_slope(x: Tensor, alpha: float) -> Tensor:
    is_positive = x > 0  # where exp could overflow, and its gradient be 0 · infinity
    return where(is_positive, 1, alpha * where(is_positive, 0, x).exp())


def _softplus_slope(x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = beta * x
    return where(scaled > threshold, 1, scaled.sigmoid())


def _per_channel(slopes: Tensor, x: Tensor) -> tuple[int, ...]:
    return () if slopes.size == 1 else slopes.shape + (1,) * (x.ndim - 2)


def _recorded_slopes_backward(dy: Tensor, x: Tensor, slopes: Tensor) -> Tensor:
    return recorded_sum_to(where(x > 0, 0, dy * x), _per_channel(slopes, x)).reshape(slopes.shape)


exp = _function("exp", "y", lambda y: y, widens=True, onnx="Exp", method=True)
log = _function("log", "x", lambda x: 1 / x, widens=True, onnx="Log", method=True)
sqrt = _function("sqrt", "y", lambda y: 0.5 / y, onnx="Sqrt", method=True)
rsqrt = _function("rsqrt", "y", lambda y: y * y * y / -2, widens=True, method=True)
sin = _function("sin", "x", lambda x: x.cos(), onnx="Sin", method=True)
cos = _function("cos", "x", lambda x: -x.sin(), onnx="Cos", method=True)
tanh = _function("tanh", "y", lambda y: 1 - y * y, onnx="Tanh", method=True)
sigmoid = _function("sigmoid", "y", lambda y: y * (1 - y), onnx="Sigmoid", method=True)
silu, gelu = _function("silu", "x", _silu_slope), _function("gelu", "x", _gelu_slope)
tanh_gelu = _function("tanh_gelu", "x", _tanh_gelu_slope)
elu = _function("elu", "x", _elu_slope, settings={"alpha": 1.0}, onnx="Elu", onnx_attributes=["alpha"])
leaky_relu = _function(
    "leaky_relu", "x", None, settings={"negative_slope": 0.01}, onnx="LeakyRelu", onnx_attributes=["alpha"]
)
softplus = _function("softplus", "x", _softplus_slope, widens=True, settings={"beta": 1.0, "threshold": 20.0})
hardtanh = _function("hardtanh", "y", None, settings={"min_val": -1.0, "max_val": 1.0})
relu = Pointwise("relu", kernels.relu, {"x": kernels.relu_backward}, create_graph="piecewise", onnx="Relu")
prelu = Op(
    "prelu",
    kernels.prelu,
    {"x": kernels.prelu_backward_data, "slopes": kernels.prelu_backward_slopes},
    half_from=0,
    create_graph={
        "x": lambda dy, x, slopes: where(x > 0, dy, dy * slopes.reshape(_per_channel(slopes, x))),
        "slopes": _recorded_slopes_backward,
    },
)


@hardtanh.entry
def _(x: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    x = as_tensor("x", x)
    if x.dtype in NARROW_FLOATS:  # so that a clipped output equals its limit
        min_val, max_val = rounded(min_val, x.dtype), rounded(max_val, x.dtype)
    return hardtanh.apply(x, float(min_val), float(max_val))


def _built_in(name: str, derivative: Callable[..., Tensor], function: str | None = None) -> Pointwise:
    """One of OpenCL's that no layer has."""
    launcher, widens = (
        partial(float_function, function or name),
        name in ("acos", "asin", "cosh", "sinh", "tan"),
    )
    return Pointwise(
        name,
        launcher,
        {"x": derivative},
        widens=widens,
        create_graph="operations",
        onnx=name.title(),
        method=True,
    )


def _zeros(dy: Tensor) -> Tensor:
    return dy._new().fill(0)


_built_in("acos", lambda dy, x: dy * -(1 - x * x).rsqrt())
_built_in("acosh", lambda dy, x: dy * (x * x - 1).rsqrt())
_built_in("asin", lambda dy, x: dy * (1 - x * x).rsqrt())
_built_in("asinh", lambda dy, x: dy * (x * x + 1).rsqrt())
_built_in("atan", lambda dy, x: dy * (1 / (1 + x * x)))
_built_in("atanh", lambda dy, x: dy * (1 / (1 - x * x)))
cosh: Pointwise = _built_in("cosh", lambda dy, x: dy * sinh(x))
sinh: Pointwise = _built_in("sinh", lambda dy, x: dy * cosh(x))
_built_in("tan", lambda dy, x: dy * (1 / x.cos() ** 2))
erf = _built_in("erf", lambda dy, x: dy * ((-x * x).exp() * (2 / math.sqrt(math.pi))))
_built_in("ceil", _zeros)
_built_in("floor", _zeros)
_built_in("round", _zeros, "rint")
