"""Arithmetic and choices. `result_dtype` decides the result's type, unless the caller gives a `dtype`."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ...autograd.precision import at_least_float32, widened
from ...errors import ArgumentError, DTypeError
from ...kernels.pointwise.elementwise import elementwise
from ...opencl import full
from ...opencl.dispatch_cache import cached
from ...opencl.dtypes import BOOL, INT8, as_dtype, compute_dtype, is_float
from ...opencl.shapes import broadcast_shapes
from ...opencl.tensor import Operand, Tensor
from ..operands import as_operands, as_tensor
from ..record import composite
from .record import Pointwise


def _launch(function: str, *args: Any) -> Tensor:
    *operands, dtype = args
    if dtype is None:
        return elementwise(function, *operands)
    tensors = [each for each in operands if isinstance(each, Tensor)]
    out = tensors[0]._new(broadcast_shapes(*(each.shape for each in tensors)), as_dtype(dtype))
    return elementwise(function, *operands, out=out)


def _arithmetic(
    name: str,
    onnx: str,
    function: str = "",
    widens: Any = False,
    create_graph: Any = None,
    **derivatives: Any,
) -> Pointwise:
    """`function` is the one in elementwise.cl, if that has another name."""
    launcher = cached(partial(_launch, function or name), any_numbers=True)
    rule = "float" if name == "divide" else "promoted"
    return Pointwise(
        name,
        launcher,
        derivatives,
        settings={"dtype": None},
        dtype_rule=rule,
        widens=widens,
        create_graph=create_graph,
        onnx=onnx,
    )


def _same(dy: Tensor) -> Tensor:
    return dy


def _negated(dy: Tensor) -> Tensor:
    return elementwise("negative", dy)


def _wide(dy: Tensor, *operands: Operand) -> list[Tensor]:
    """As Tensors of the type that the kernel of a gradient computes in."""
    real = compute_dtype(dy.dtype)
    tensors = (x if isinstance(x, Tensor) else full((), x, real, driver=dy.driver) for x in operands)
    return [x if x.dtype == real else x.astype(real) for x in tensors]


def _recorded_base_backward(dy: Tensor, a: Operand, b: Operand) -> Any:
    base, exponent = _wide(dy, a, b)
    # The power of −1 would give 0 · infinity at a base of 0.
    return dy * exponent * base ** where((exponent == 0) & (base == 0), 1, exponent - 1)


def _recorded_exponent_backward(dy: Tensor, a: Operand, b: Operand) -> Any:
    base, exponent = _wide(dy, a, b)
    return dy * base**exponent * where((base == 0) & (exponent >= 0), 1, base).log()


add = _arithmetic("add", "Add", create_graph="operations", a=_same, b=_same)
subtract = _arithmetic("subtract", "Sub", create_graph={"a": _same, "b": lambda dy: -dy}, a=_same, b=_negated)
multiply = _arithmetic(
    "multiply",
    "Mul",
    create_graph={"a": lambda dy, b: dy * b, "b": lambda dy, a: dy * a},
    a=lambda dy, b: elementwise("multiply", dy, b),
    b=lambda dy, a: elementwise("multiply", dy, a),
)
divide = _arithmetic(
    "divide",
    "Div",
    widens=lambda a, *_: not isinstance(a, Tensor),  # a reciprocal
    create_graph={"a": lambda dy, b: dy / b, "b": lambda dy, a, b: -dy * (a / at_least_float32(b) / b)},
    a=lambda dy, b: elementwise("divide", dy, b),
    b=lambda dy, a, b: elementwise("divisor_backward", dy, a, b),
)
power = _arithmetic(
    "power",
    "Pow",
    widens=True,
    create_graph={"a": _recorded_base_backward, "b": _recorded_exponent_backward},
    a=lambda dy, a, b: elementwise("base_backward", dy, a, b),
    b=lambda dy, a, b: elementwise("exponent_backward", dy, a, b),
)
negative = Pointwise(
    "negative",
    partial(elementwise, "negative"),
    {"x": _negated},
    dtype_rule="promoted",
    create_graph=lambda dy: -dy,
    onnx="Neg",
)
absolute = Pointwise(
    "abs",
    partial(elementwise, "absolute"),
    {"x": lambda dy, x: elementwise("absolute_backward", dy, x)},
    dtype_rule="promoted",
    create_graph="piecewise",
    onnx="Abs",
    method=True,
)


@power.entry
def _(a: Any, b: Any, dtype: Any = None) -> Any:
    """A square is a product: exact, and many times faster than pow."""
    if isinstance(a, Tensor) and is_float(a.dtype) and isinstance(b, (int, float)) and b == 2:
        a = widened(a)
        return multiply(a, a, dtype)
    if _is_bool(b) and _is_bool(a):
        a = a.astype(INT8) if isinstance(a, Tensor) else np.int8(a)  # NumPy has no power of bools
    return power.checked(a, b, dtype)


def _is_bool(operand: Any) -> bool:
    return isinstance(operand, bool) or (hasattr(operand, "dtype") and operand.dtype == BOOL)


def _where_a_wins(dy: Tensor, a: Operand, b: Operand) -> Tensor:
    return elementwise("larger_backward", dy, a, b)


def _where_b_wins(dy: Tensor, a: Operand, b: Operand) -> Tensor:
    return elementwise("larger_backward", dy, b, a)


maximum = _arithmetic("maximum", "Max", "larger", create_graph="piecewise", a=_where_a_wins, b=_where_b_wins)
minimum = _arithmetic("minimum", "Min", "smaller", create_graph="piecewise", a=_where_b_wins, b=_where_a_wins)
where = _arithmetic(
    "where",
    "Where",
    create_graph="piecewise",
    condition=None,
    a=lambda dy, condition: elementwise("where", condition, dy, 0),
    b=lambda dy, condition: elementwise("where", condition, 0, dy),
)


@where.entry
def _(condition: Tensor, a: Operand, b: Operand, dtype: Any = None) -> Any:
    condition = as_tensor("the condition", condition)
    if condition.dtype != BOOL:
        raise DTypeError(f"the condition must be a bool Tensor, such as x > 0, got {condition.dtype}")
    return where.apply(condition, *as_operands(a, b, condition.driver), dtype)


@composite(is_pointwise=True, dtype_rule="promoted", method=True)
def clip(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """x limited to a range. At a limit, the gradient still goes to x."""
    x = as_tensor("x", x)
    if min is None and max is None:
        raise ArgumentError("clip needs min or max")
    # A Python integer beyond the range of an integer type limits nothing.
    if isinstance(min, int) and x.dtype.kind in "iu" and min < np.iinfo(x.dtype).min:
        min = np.iinfo(x.dtype).min
    x = x if min is None else where(_or_nan(x < min, min), min, x)
    if isinstance(max, int) and x.dtype.kind in "iu" and max > np.iinfo(x.dtype).max:
        max = np.iinfo(x.dtype).max
    return x if max is None else where(_or_nan(x > max, max), max, x)


def _or_nan(beyond: Tensor, limit: Operand) -> Tensor:
    """A limit of NaN gives NaN."""
    is_nan = limit != limit if isinstance(limit, Tensor) else math.isnan(limit)
    return beyond if is_nan is False else beyond | is_nan
