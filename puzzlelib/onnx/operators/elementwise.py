"""Arithmetic, comparisons and activations."""

import functools
import math
import operator as python
from collections.abc import Callable
from typing import Any

import numpy as np

from ...autograd import Context, Function
from ...autograd import functions as f
from ...autograd.functions import unary
from ...kernels.pointwise.functions import float_function
from ...modules.activation import Rectify
from ...opencl import Tensor
from ...opencl.dtypes import BOOL, FLOAT16, FLOAT32, is_float
from ..reading import dtype_of
from .node import Node, Run, Value, number, operator, refuse_if

# For OpenCL's built-ins that no layer has: their name, and their derivative if it is not 0.
_BUILT_INS: dict[str, tuple[str, Callable[[Tensor], Tensor] | None]] = {
    "Acos": ("acos", lambda x: -(1 - x * x).rsqrt()),
    "Acosh": ("acosh", lambda x: (x * x - 1).rsqrt()),
    "Asin": ("asin", lambda x: (1 - x * x).rsqrt()),
    "Asinh": ("asinh", lambda x: (x * x + 1).rsqrt()),
    "Atan": ("atan", lambda x: 1 / (1 + x * x)),
    "Atanh": ("atanh", lambda x: 1 / (1 - x * x)),
    "Cosh": ("cosh", lambda x: float_function("sinh", x)),
    "Sinh": ("sinh", lambda x: float_function("cosh", x)),
    "Tan": ("tan", lambda x: 1 / x.cos() ** 2),
    "Erf": ("erf", lambda x: (-x * x).exp() * (2 / math.sqrt(math.pi))),
    "Ceil": ("ceil", None),
    "Floor": ("floor", None),
    "Round": ("rint", None),
}


class BuiltIn(Function):
    """`kind` is the operator's name."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, kind: str) -> Tensor:
        name, ctx.derivative = _BUILT_INS[kind]
        ctx.x = x
        return float_function(name, x)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dy * ctx.derivative(ctx.x) if ctx.derivative else dy._new().fill(0)


def _enter(name: str, device: Run, host: Run | None = None, *, floats: bool = False, **defaults: Any) -> None:
    """`device` gets the inputs, then the attributes in the order of `defaults`."""

    def build(node: Node) -> Run:
        if floats:
            node.expect_floats()
        attributes = [node.get(key, default) for key, default in defaults.items()]
        function = host if node.on_host and host else device
        return lambda *inputs: function(*inputs, *attributes)

    operator(name, also_on_host=host is not None)(build)


def _folding(function: Run) -> Run:
    return lambda *inputs: functools.reduce(function, inputs)


def _host_divide(a: Any, b: Any) -> Any:
    return a / b if is_float(a.dtype) else (a - np.fmod(a, b)) // b


def _hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return unary("hardtanh", x * alpha + beta, 0, 1)


def _sign(x: Tensor) -> Tensor:
    return f.where(x > 0, 1, f.where(x < 0, -1, f.where(x == 0, 0, x)))


def _shrink(x: Tensor, bias: float, limit: float) -> Tensor:
    return f.where(x < -limit, x + bias, f.where(x > limit, x - bias, 0))


for _kind, (_name, _) in _BUILT_INS.items():
    _on_host = getattr(np, _name) if _kind in ("Ceil", "Floor", "Round") else None
    _enter(_kind, functools.partial(lambda kind, x: BuiltIn.apply(x, kind), _kind), _on_host, floats=True)
for _kind in "Cos", "Exp", "Log", "Sigmoid", "Sin":
    _enter(_kind, getattr(f, _kind.lower()))
# OpenCL's tanh may stop short of 1, and the cube in a GELU would magnify the gradient that this leaves.
_enter("Tanh", lambda x: unary("hardtanh", x, -20, 20).tanh())
_IN_BOTH_PLACES: dict[str, Run] = {
    **{"Abs": abs, "Neg": python.neg, "Add": python.add, "Sub": python.sub, "Mul": python.mul},
    **{"And": python.and_, "Or": python.or_, "Xor": python.xor, "Not": python.inv},
}
for _kind, _function in _IN_BOTH_PLACES.items():
    _enter(_kind, _function, _function)
_enter("Div", python.truediv, _host_divide, floats=True)
_enter("Sqrt", f.sqrt, np.sqrt)
_enter("Reciprocal", lambda x: 1 / x)
_enter("Sign", _sign, np.sign)
_enter("Sum", _folding(python.add))
_enter("Mean", lambda *inputs: functools.reduce(python.add, inputs) / len(inputs))
_enter("Max", _folding(f.maximum), _folding(np.maximum))
_enter("Min", _folding(f.minimum), _folding(np.minimum))
_enter("Relu", Rectify.apply, floats=True)
_enter("LeakyRelu", functools.partial(unary, "leaky_relu"), alpha=0.01)
_enter("PRelu", lambda x, slope: f.where(x < 0, x * slope, x))
_enter("Elu", functools.partial(unary, "elu"), alpha=1.0)
_enter("Celu", lambda x, alpha: unary("elu", x / alpha, 1) * alpha, alpha=1.0)
_enter(
    "Selu", lambda x, a, gamma: unary("elu", x, a) * gamma, alpha=1.6732631921768188, gamma=1.0507010221481323
)
_enter("ThresholdedRelu", lambda x, alpha: f.where(x > alpha, x, 0), alpha=1.0)
_enter("HardSigmoid", _hard_sigmoid, alpha=0.2, beta=0.5)
_enter("HardSwish", lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5))
_enter("Swish", lambda x, alpha: x * (x * alpha).sigmoid(), alpha=1.0)
_enter("Softplus", lambda x: unary("softplus", x, 1, math.inf))
_enter("Softsign", lambda x: x / (1 + abs(x)))
_enter("Mish", lambda x: x * unary("softplus", x, 1, math.inf).tanh())
_enter("Shrink", _shrink, floats=True, bias=0.0, lambd=0.5)


def _enter_test(name: str, function: Run) -> None:
    def build(node: Node) -> Run:
        node.dtypes = [BOOL]
        return function

    operator(name, also_on_host=True)(build)


_enter_test("Equal", python.eq)
_enter_test("Less", python.lt)
_enter_test("LessOrEqual", python.le)
_enter_test("Greater", python.gt)
_enter_test("GreaterOrEqual", python.ge)
_enter_test("IsNaN", lambda x: x != x)


@operator("IsInf")
def is_inf(node: Node) -> Run:
    low = -math.inf if node.get("detect_negative", 1) else math.nan
    high = math.inf if node.get("detect_positive", 1) else math.nan
    node.dtypes = [BOOL]
    return lambda x: (x == low) | (x == high)


@operator("Gelu")
def gelu(node: Node) -> Run:
    name = "gelu" if node.get("approximate", "none", among=("none", "tanh")) == "none" else "tanh_gelu"
    return functools.partial(unary, name)


@operator("Pow", also_on_host=True)
def power(node: Node) -> Run:
    exponent = node.known[1]
    is_square = exponent is not None and exponent.shape == () and exponent == 2
    return lambda x, y: x * x if is_square else _as(x**y, x.dtype)


@operator("Mod", also_on_host=True)
def mod(node: Node) -> Run:
    refuse_if(not node.on_host, "inputs that do not follow from shapes")
    function: Run = np.fmod if node.get("fmod", 0) else np.mod
    return function


@operator("Where", also_on_host=True)
def where(node: Node) -> Run:
    node.dtypes = [node.inputs[1]]
    return np.where if node.on_host else f.where


@operator("Clip", settings=(1, 2), also_on_host=True)
def clip(node: Node) -> Run:
    lowest, highest = node.get("min"), node.get("max")

    def run(x: Value, low: Any = None, high: Any = None) -> Value:
        low, high = number(low, lowest), number(high, highest)
        if low is None and high is None:
            return x
        if isinstance(x, Tensor) and is_float(x.dtype) and None not in (low, high) and low < high:
            return unary("hardtanh", x, low, high)
        return x.clip(low, high)

    return run


def _as(x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else x.astype(dtype)


@operator("Cast", also_on_host=True)
def cast(node: Node) -> Run:
    node.get("saturate"), node.get("round_mode")  # they are for 8-bit floats
    node.dtypes = [dtype := dtype_of(node.get("to"))]
    # What the file calls half may be float32 here, and too large for a cast that the file did not need.
    return (lambda x: x) if dtype == node.inputs[0] == FLOAT16 else lambda x: _as(x, dtype)


@operator("CastLike", also_on_host=True)
def cast_like(node: Node) -> Run:
    node.get("saturate"), node.get("round_mode")
    node.dtypes = [node.inputs[1]]
    # An epsilon that is cast like an activation must not vanish because that is half.
    return lambda x, like: _as(x, FLOAT32 if like.dtype == FLOAT16 != x.dtype else like.dtype)


@operator("Dropout", settings=(1, 2))
def dropout(node: Node) -> Run:
    node.get("ratio"), node.get("seed")
    is_off = not node.has(2) or any(each is not None and not each.any() for each in node.known[1:])
    refuse_if(not is_off, "a training_mode that may be on")
    node.dtypes = [node.inputs[0], BOOL if node.opset >= 10 else node.inputs[0]]
    return lambda x, *settings: (x, x._new(dtype=node.dtypes[1]).fill(1) if node.wants(1) else None)
