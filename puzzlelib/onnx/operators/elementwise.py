"""The element-wise operators that are not just one record: see declared.py for those."""

import functools
import math
from typing import Any

import numpy as np

from ...opencl import Tensor
from ...opencl.dtypes import BOOL, FLOAT32, NARROW_FLOATS, is_float
from ...ops.pointwise import bitwise, elementary, quotients
from ...ops.pointwise.arithmetic import add, divide, maximum, minimum, where
from ...ops.pointwise.functions import elu, gelu, hardtanh, softplus, tanh_gelu
from ...ops.record import parameters_of
from ..reading import dtype_of
from .declared import DECLARED
from .node import Node, Run, Value, as_type, number, operator, plain, refuse_if


def _decompose(name: str, function: Run, **options: Any) -> None:
    """As several operations, until a record has a kernel for it with all its attributes."""
    attributes = {key for key, default in parameters_of(function).items() if isinstance(default, float)}
    if name not in DECLARED or attributes - {*DECLARED[name].onnx_attributes}:
        plain(name, **options)(function)


def _of_many(function: Run) -> Run:
    return lambda *inputs: functools.reduce(function, inputs)


def _shrink(x: Tensor, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return where(x < -lambd, x + bias, where(x > lambd, x - bias, 0))


# OpenCL's tanh may stop short of 1, and the cube in a GELU would magnify the gradient that this leaves.
plain("Tanh")(lambda x: hardtanh(x, -20, 20).tanh())
plain("Sum")(_of_many(add))
plain("Mean")(lambda *inputs: functools.reduce(add, inputs) / len(inputs))
plain("Max", for_arrays=_of_many(np.maximum))(_of_many(maximum))
plain("Min", for_arrays=_of_many(np.minimum))(_of_many(minimum))
plain("Reciprocal")(lambda x: elementary.reciprocal(x))
plain("Sign", for_arrays=np.sign)(lambda x: elementary.sign(x))
plain("IsNaN", for_arrays=np.isnan, result=BOOL)(lambda x: elementary.isnan(x))
plain("BitwiseAnd", also_on_host=True)(lambda a, b: a & b)
plain("BitwiseOr", also_on_host=True)(lambda a, b: a | b)
plain("BitwiseXor", also_on_host=True)(lambda a, b: a ^ b)
plain("BitwiseNot", also_on_host=True)(lambda x: ~x)
_decompose("PRelu", lambda x, slope: where(x < 0, x * slope, x))
_decompose("Celu", lambda x, alpha=1.0: elu(x / alpha) * alpha)
_decompose("ThresholdedRelu", lambda x, alpha=1.0: where(x > alpha, x, 0))
_decompose("Swish", lambda x, alpha=1.0: x * (x * alpha).sigmoid())
_decompose("Softplus", lambda x: softplus(x, 1, math.inf))
_decompose("Softsign", lambda x: x / (1 + abs(x)))
_decompose("Shrink", _shrink, floats=True)


@plain("IsInf", result=BOOL)
def is_inf(x: Tensor, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return elementary.isinf(x)
    low, high = -math.inf if detect_negative else math.nan, math.inf if detect_positive else math.nan
    return (x == low) | (x == high)


@operator("Gelu")
def read_gelu(node: Node) -> Run:
    return gelu if node.get("approximate", "none", among=("none", "tanh")) == "none" else tanh_gelu


@operator("Pow", also_on_host=True)
def power(node: Node) -> Run:
    exponent = node.known[1]
    is_square = exponent is not None and exponent.shape == () and exponent == 2
    return lambda x, y: x * x if is_square else as_type(x**y, x.dtype)


@operator("Div", also_on_host=True)
def div(node: Node) -> Run:
    if is_float(node.inputs[0] or FLOAT32):
        return np.divide if node.on_host else divide
    return (lambda a, b: (a - np.fmod(a, b)) // b) if node.on_host else quotients.trunc_divide


@operator("Mod", also_on_host=True)
def mod(node: Node) -> Run:
    if node.get("fmod", 0, among=(0, 1)):
        return np.fmod if node.on_host else quotients.trunc_mod
    return np.mod if node.on_host else quotients.mod


@operator("BitShift")
def bit_shift(node: Node) -> Run:
    is_left = node.get("direction", among=("LEFT", "RIGHT")) == "LEFT"
    return bitwise.left_shift if is_left else bitwise.right_shift


@plain("Clip", settings=(1, 2), also_on_host=True)
def clip(x: Value, min: Any = None, max: Any = None) -> Value:
    low, high = number(min), number(max)
    if low is None and high is None:
        return x
    if isinstance(x, Tensor) and is_float(x.dtype) and None not in (low, high) and low < high:
        return hardtanh(x, low, high)
    return x.clip(low, high)


@operator("Cast", also_on_host=True)
def cast(node: Node) -> Run:
    node.get("saturate"), node.get("round_mode")  # they are for 8-bit floats
    node.dtypes = [dtype := dtype_of(node.get("to"))]
    # What the file calls half may be float32 here, and too large for a cast that the file did not need.
    return (
        (lambda x: x) if dtype == node.inputs[0] and dtype in NARROW_FLOATS else lambda x: as_type(x, dtype)
    )


@operator("CastLike", also_on_host=True)
def cast_like(node: Node) -> Run:
    node.get("saturate"), node.get("round_mode")
    node.dtypes = [node.inputs[1]]
    # An epsilon that is cast like an activation must not vanish because that is half.
    return lambda x, like: as_type(
        x, FLOAT32 if like.dtype in NARROW_FLOATS and like.dtype != x.dtype else like.dtype
    )


@operator("Dropout", settings=(1, 2))
def dropout(node: Node) -> Run:
    node.get("ratio"), node.get("seed")
    is_off = not node.has(2) or any(each is not None and not each.any() for each in node.known[1:])
    refuse_if(not is_off, "a training_mode that may be on")
    node.dtypes = [node.inputs[0], BOOL if node.opset >= 10 else node.inputs[0]]
    return lambda x, *settings: (x, x._new(dtype=node.dtypes[1]).fill(1) if node.wants(1) else None)
