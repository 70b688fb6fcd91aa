"""Functions of floats, activations among them. They turn integers into float32."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ... import kernels
from ...kernels.pointwise.functions import float_function
from ...opencl.dtypes import NARROW_FLOATS, rounded
from ...opencl.tensor import Tensor
from ..operands import as_tensor
from ..record import Op
from .record import Pointwise


def _function(name: str, reads: str, **facts: Any) -> Pointwise:
    """`name` and `name_backward` of functions.cl. The gradient `reads` x or, where that is enough, y.

    The next layer usually keeps y anyway.
    """
    backward = partial(float_function, f"{name}_backward")
    derivative: Any = {
        "x": lambda dy, x, *settings: backward(dy, x, *settings),
        "y": lambda dy, y, *settings: backward(dy, y, *settings),
    }[reads]
    return Pointwise(name, partial(float_function, name), {"x": derivative}, **facts)


exp = _function("exp", "y", widens=True, onnx="Exp", method=True)
log = _function("log", "x", widens=True, onnx="Log", method=True)
sqrt = _function("sqrt", "y", onnx="Sqrt", method=True)
rsqrt = _function("rsqrt", "y", widens=True, method=True)
sin = _function("sin", "x", onnx="Sin", method=True)
cos = _function("cos", "x", onnx="Cos", method=True)
tanh = _function("tanh", "y", onnx="Tanh", method=True)
sigmoid = _function("sigmoid", "y", onnx="Sigmoid", method=True)
silu, gelu, tanh_gelu = _function("silu", "x"), _function("gelu", "x"), _function("tanh_gelu", "x")
elu = _function("elu", "x", settings={"alpha": 1.0}, onnx="Elu", onnx_attributes=["alpha"])
leaky_relu = _function(
    "leaky_relu", "x", settings={"negative_slope": 0.01}, onnx="LeakyRelu", onnx_attributes=["alpha"]
)
softplus = _function("softplus", "x", widens=True, settings={"beta": 1.0, "threshold": 20.0})
hardtanh = _function("hardtanh", "y", settings={"min_val": -1.0, "max_val": 1.0})
relu = Pointwise("relu", kernels.relu, {"x": kernels.relu_backward}, onnx="Relu")
prelu = Op(
    "prelu",
    kernels.prelu,
    {"x": kernels.prelu_backward_data, "slopes": kernels.prelu_backward_slopes},
    half_from=0,
)


@hardtanh.entry
def _(x: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    x = as_tensor("x", x)
    if x.dtype in NARROW_FLOATS:  # so that a clipped output equals its limit
        min_val, max_val = rounded(min_val, x.dtype), rounded(max_val, x.dtype)
    return hardtanh.apply(x, float(min_val), float(max_val))


def _built_in(name: str, derivative: Callable[..., Tensor], function: str | None = None) -> None:
    """One of OpenCL's that no layer has."""
    launcher, widens = (
        partial(float_function, function or name),
        name in ("acos", "asin", "cosh", "sinh", "tan"),
    )
    Pointwise(name, launcher, {"x": derivative}, widens=widens, onnx=name.title(), method=True)


def _zeros(dy: Tensor) -> Tensor:
    return dy._new().fill(0)


_built_in("acos", lambda dy, x: dy * -(1 - x * x).rsqrt())
_built_in("acosh", lambda dy, x: dy * (x * x - 1).rsqrt())
_built_in("asin", lambda dy, x: dy * (1 - x * x).rsqrt())
_built_in("asinh", lambda dy, x: dy * (x * x + 1).rsqrt())
_built_in("atan", lambda dy, x: dy * (1 / (1 + x * x)))
_built_in("atanh", lambda dy, x: dy * (1 / (1 - x * x)))
_built_in("cosh", lambda dy, x: dy * float_function("sinh", x))
_built_in("sinh", lambda dy, x: dy * float_function("cosh", x))
_built_in("tan", lambda dy, x: dy * (1 / x.cos() ** 2))
_built_in("erf", lambda dy, x: dy * ((-x * x).exp() * (2 / math.sqrt(math.pi))))
_built_in("ceil", _zeros)
_built_in("floor", _zeros)
_built_in("round", _zeros, "rint")
