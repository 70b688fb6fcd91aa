"""Signs, logarithms, whole quotients and bit operations."""

import functools
import math
from typing import Any

from ...opencl import BOOL, FLOAT32, FLOAT64, Tensor, is_float
from ...opencl.dtypes import UINT8
from ...ops.pointwise import bitwise, elementary, quotients
from ..graph import Graph
from ..reading import Unsupported
from .declared import usual_type, write_as
from .table import WRITERS, writes
from .tensors import formula_of

formula_of(elementary.log2)(lambda node, x: node("Mul", node("Log", x), math.log2(math.e)))
formula_of(elementary.log10)(lambda node, x: node("Mul", node("Log", x), math.log10(math.e)))
formula_of(elementary.exp2)(lambda node, x: node("Pow", 2, x))
formula_of(elementary.trunc)(
    lambda node, x: node("Where", node("Less", x, 0), node("Ceil", x), node("Floor", x))
)

WRITERS |= {
    elementary.sign: lambda g, y, x: g.name_of(x) if x.dtype == BOOL else write_as("Sign", g, y, x),
    elementary.isinf: lambda g, y, x: g.add("IsInf", g.cast(x, FLOAT64 if x.dtype == FLOAT64 else FLOAT32)),
    bitwise.bitwise_and: functools.partial(write_as, "BitwiseAnd"),
    bitwise.bitwise_or: functools.partial(write_as, "BitwiseOr"),
    bitwise.bitwise_xor: functools.partial(write_as, "BitwiseXor"),
}


@formula_of(elementary.expm1)
def expm1(node: Any, x: str) -> Any:
    """Unlike exp(x) − 1, this keeps the digits of a small x, and so does the next."""
    return node("Mul", node("Tanh", node("Mul", x, 0.5)), node("Add", node("Exp", x), 1))


@formula_of(elementary.log1p)
def log1p(node: Any, x: str) -> Any:
    is_small = node("Less", node("Abs", x), 0.5)
    small = node("Where", is_small, x, 0)
    near = node("Mul", node("Atanh", node("Div", small, node("Add", small, 2))), 2)
    return node("Where", is_small, near, node("Log", node("Add", x, 1)))


def _divide(is_remainder: bool, rounds_down: bool, g: Graph, y: Tensor, a: Any, b: Any) -> str:
    """ONNX's Div rounds integers towards zero, and its Mod does the same for floats."""
    real = usual_type(y.dtype)
    a, b, zero = (g.name_of(g.cast(each, real)) for each in (a, b, 0))
    if is_float(real):
        rest = g.add("Mod", a, b, fmod=1)
        whole = g.add("Round", g.add("Div", g.add("Sub", a, rest), b))
    else:  # onnxruntime's fmod takes int64 through float64
        whole = g.add("Div", a, b)
        rest = g.add("Sub", a, g.add("Mul", whole, b))
    name = rest if is_remainder else whole
    if rounds_down:
        rounded_up = g.add("Less", g.add("Mul", g.add("Sign", rest), g.add("Sign", b)), zero)
        lower = g.add("Add", rest, b) if is_remainder else g.add("Sub", whole, g.cast(1, real))
        name = g.add("Where", rounded_up, lower, name)
    return g.narrowed(name, y.dtype, real)


WRITERS |= {
    quotients.floor_divide: functools.partial(_divide, False, True),
    quotients.mod: functools.partial(_divide, True, True),
    quotients.trunc_divide: functools.partial(_divide, False, False),
    quotients.trunc_mod: functools.partial(_divide, True, False),
}


def _factor_of(count: Any) -> int:
    """BitShift takes no signed integers."""
    if isinstance(count, Tensor) or not 0 <= count < 63:
        raise Unsupported("a shift of signed integers by anything but a number from 0 to 62")
    return 1 << int(count)


@writes(bitwise.left_shift)
def left_shift(g: Graph, y: Tensor, x: Any, count: Any) -> str:
    if y.dtype == UINT8:
        return write_as("BitShift", g, y, x, count, direction="LEFT")
    real = usual_type(y.dtype)
    return g.narrowed(g.add("Mul", g.cast(x, real), g.cast(_factor_of(count), real)), y.dtype, real)


@writes(bitwise.right_shift)
def right_shift(g: Graph, y: Tensor, x: Any, count: Any) -> str:
    if y.dtype == UINT8:
        return write_as("BitShift", g, y, x, count, direction="RIGHT")
    return _divide(False, True, g, y, x, _factor_of(count))
