"""What stands behind each method of Tensor: the table that opencl/tensor.py looks its operations up in."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..errors import ArgumentError, DTypeError, GradientError
from ..kernels import argmax, argmin
from ..kernels.pointwise.elementwise import COMPARISONS, assign, elementwise
from ..kernels.reducing.reductions import truth
from ..opencl import recording
from ..opencl.dtypes import BOOL, FLOAT16, INT8, DType, Number, is_float
from ..opencl.tensor import OPERATIONS, Tensor
from . import arithmetic, copies, engine, functions, gathering, indexing, reductions
from .arithmetic import as_operand, as_operands
from .function import watched


def _binary(function: type[arithmetic.Binary], a: Any, b: Any) -> Tensor:
    result: Tensor = function.apply(*as_operands(a, b))
    return result


def _power(a: Any, b: Any) -> Tensor:
    """A square is a product: exact, and many times faster than pow."""
    if isinstance(a, Tensor) and is_float(a.dtype) and isinstance(b, int | float) and b == 2:
        return a * a
    if all(isinstance(each, bool) or getattr(each, "dtype", None) == BOOL for each in (a, b)):
        a = a.astype(INT8) if isinstance(a, Tensor) else np.int8(a)  # NumPy has no power of bools
    return _binary(arithmetic.Power, a, b)


def _compare(name: str, a: Any, b: Any) -> Tensor:
    a, b = as_operand(a), as_operand(b)
    if not isinstance(b, Tensor):
        b = _comparable(b, a.dtype, {"less": math.ceil, "less_equal": math.floor}.get(name))
    elif not isinstance(a, Tensor):
        a = _comparable(a, b.dtype, {"less": math.floor, "less_equal": math.ceil}.get(name))
    result: Tensor = watched(name, partial(elementwise, name), a, b)
    return result


def _comparable(number: Number, dtype: DType, rounding: Callable[[float], int] | None) -> Number:
    """What gives NumPy's answers in the kernel's type. In float32, 0.1 is no half and 2**24 + 1 is even."""
    if dtype == FLOAT16:
        with np.errstate(over="ignore"):
            return float(np.float16(number))
    if is_float(dtype) or number != number:
        return number
    lowest, highest = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not lowest <= number <= highest:
        return math.inf if number > 0 else -math.inf
    if isinstance(number, int):
        return number
    return rounding(number) if rounding else int(number) if number.is_integer() else math.nan


def _logical(name: str, a: Tensor, b: Any) -> Tensor:
    for each in a, b:
        if not isinstance(each, bool) and getattr(each, "dtype", None) != BOOL:
            got = getattr(each, "dtype", type(each).__name__)
            raise DTypeError(f"&, |, ^ and ~ are for bool Tensors, got {got}")
    return elementwise(name, a, as_operand(b))


def _augment(name: str, x: Tensor, other: Any) -> Tensor:
    """x += other and the like: in place, unless x is recorded."""
    other, state = as_operand(other), recording.state
    if state.enabled and x._is_leaf:
        raise GradientError(
            "a Parameter, or a Tensor that requires a gradient, changes only `with no_grad():`"
        )
    makes_new = (state.enabled and x.requires_grad) or (bool(state.layers) and x._would_record)
    if not makes_new and not (state.enabled and isinstance(other, Tensor) and other.requires_grad):
        return elementwise(name, x, other, out=x)

    result = OPERATIONS[name](x if makes_new else x.copy(), other)
    if result.shape != x.shape:
        raise ArgumentError(f"cannot broadcast {result.shape} to the output's shape {x.shape}")
    if not is_float(x.dtype):
        raise DTypeError(f"{name} gives {result.dtype}, which cannot be stored in place as {x.dtype}")
    result = result if result.dtype == x.dtype else result.astype(x.dtype)
    if not makes_new:  # whoever else holds x sees the new values, and the caller gets their record too
        assign(x, result)
    return result


def _backward(x: Tensor, gradient: Tensor | None, retain: bool) -> Tensor:
    engine.backward(x, gradient, retain=retain)
    return x


def _sum(x: Tensor, *args: Any) -> Any:
    """In mixed precision it is float32, since no loss scale would mend its overflow."""
    is_widened = recording.state.halves is not None and x.dtype == FLOAT16
    return reductions.Sum.apply(x.astype(np.float32) if is_widened else x, *args)


def install() -> None:
    binary = arithmetic.Add, arithmetic.Subtract, arithmetic.Multiply, arithmetic.Divide
    OPERATIONS.update({function.name: partial(_binary, function) for function in binary})
    OPERATIONS.update({name: partial(_compare, name) for name in COMPARISONS})
    logical = {"and": "smaller", "or": "larger", "xor": "not_equal"}
    OPERATIONS.update({operator: partial(_logical, name) for operator, name in logical.items()})
    OPERATIONS["not"] = partial(_logical, "not_equal", b=True)
    names = ("exp", "log", "sqrt", "rsqrt", "sin", "cos", "tanh", "sigmoid", "clip", "isfinite")
    OPERATIONS.update({name: getattr(functions, name) for name in names})
    OPERATIONS.update(
        augment=_augment,
        power=_power,
        negative=arithmetic.Negative.apply,
        absolute=arithmetic.Absolute.apply,
        matmul=arithmetic.matmul,
        sum=_sum,
        mean=reductions.Mean.apply,
        max=lambda *args: reductions.Extreme.apply(*args, "maximum"),
        min=lambda *args: reductions.Extreme.apply(*args, "minimum"),
        any=partial(truth, "any"),
        all=partial(truth, "all"),
        argmax=argmax,
        argmin=argmin,
        index=gathering.index,
        gather=gathering.gather,
        assign=indexing.assign,
        reshape=copies.Reshape.apply,
        transpose=copies.Transpose.apply,
        astype=copies.AsType.apply,
        to=copies.Move.apply,
        backward=_backward,
    )
    for name in *logical, "not", "argmax", "argmin":
        OPERATIONS[name] = partial(watched, name, OPERATIONS[name])
