"""Recorded arithmetic, with broadcasting."""

import math
from typing import Any

import numpy as np

from ..errors import ArgumentError, DTypeError
from ..kernels import matmul as multiply_matrices
from ..kernels.pointwise.elementwise import elementwise
from ..kernels.reducing.reductions import total
from ..opencl.creation import full
from ..opencl.driver import Driver
from ..opencl.dtypes import INT16, INT32, result_dtype
from ..opencl.shapes import Shape, pad_shape
from ..opencl.tensor import Operand, Tensor
from .function import Context, Function


def as_operand(value: Any) -> Operand:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, int | float):
        advice = getattr(value, "_instead", "use to_device")
        raise DTypeError(f"a Tensor combines with Tensors and numbers, got {type(value).__name__}: {advice}")
    return value


def as_operands(a: Any, b: Any, driver: Driver | None = None) -> tuple[Operand, Operand]:
    """A NumPy integer has a type. If that changes the result's, it becomes a Tensor, as no number could."""
    operands = as_operand(a), as_operand(b)
    is_typed = [isinstance(each, np.generic | np.ndarray) and each.dtype.kind in "iu" for each in (a, b)]
    if not any(is_typed):
        return operands
    tensors = [each for each in operands if isinstance(each, Tensor)]
    dtypes, numbers = [x.dtype for x in tensors], [each for each in operands if not isinstance(each, Tensor)]
    dtype = result_dtype(
        dtypes + [each.dtype for each, typed in zip((a, b), is_typed, strict=True) if typed],
        [
            each
            for each, typed in zip(operands, is_typed, strict=True)
            if not (typed or isinstance(each, Tensor))
        ],
    )
    if dtype == INT16 and INT16 not in dtypes:  # which only a Tensor gives
        dtype = INT32
    if dtype == result_dtype(dtypes, numbers):
        return operands
    driver = driver or tensors[0].driver
    if is_typed[0]:
        return full((), a.item(), dtype, driver=driver), operands[1]
    return operands[0], full((), b.item(), dtype, driver=driver)


def sum_to(gradient: Tensor, shape: Shape) -> Tensor:
    """Undo broadcasting."""
    if gradient.shape == shape:
        return gradient
    axes = tuple(axis for axis, size in enumerate(pad_shape(shape, gradient.ndim)) if size == 1)
    return total(gradient, axes)._view(shape)


class Binary(Function):
    """An element-wise function of two operands, each a Tensor or a number."""

    name: str

    @classmethod
    def forward(cls, ctx: Context, a: Operand, b: Operand) -> Tensor:
        ctx.shapes = [each.shape if isinstance(each, Tensor) else None for each in (a, b)]
        ctx.operands = cls.keep(ctx, a, b)
        return elementwise(cls.name, a, b)

    @classmethod
    def backward(cls, ctx: Context, dy: Tensor) -> list[Tensor | None]:
        return [
            sum_to(partial(dy, *ctx.operands), shape) if wanted else None
            for partial, shape, wanted in zip(
                (cls.left, cls.right), ctx.shapes, ctx.needs_input_grad, strict=True
            )
        ]

    @staticmethod
    def keep(ctx: Context, a: Operand, b: Operand) -> tuple[Any, Any]:
        """The operands that the wanted gradients read. The others may be freed or overwritten."""
        return a, b

    @staticmethod
    def left(dy: Tensor, a: Any, b: Any) -> Tensor:
        return dy

    @staticmethod
    def right(dy: Tensor, a: Any, b: Any) -> Tensor:
        return dy


class Add(Binary):
    name = "add"

    @staticmethod
    def keep(ctx: Context, a: Operand, b: Operand) -> tuple[Any, Any]:
        return None, None


class Subtract(Add):
    name = "subtract"

    @staticmethod
    def right(dy: Tensor, a: Any, b: Any) -> Tensor:
        return elementwise("negative", dy)


class Multiply(Binary):
    name = "multiply"

    @staticmethod
    def keep(ctx: Context, a: Operand, b: Operand) -> tuple[Any, Any]:
        return a if ctx.needs_input_grad[1] else None, b if ctx.needs_input_grad[0] else None

    @staticmethod
    def left(dy: Tensor, a: Any, b: Any) -> Tensor:
        return elementwise("multiply", dy, b)

    @staticmethod
    def right(dy: Tensor, a: Any, b: Any) -> Tensor:
        return elementwise("multiply", dy, a)


class Divide(Binary):
    name = "divide"

    @staticmethod
    def keep(ctx: Context, a: Operand, b: Operand) -> tuple[Any, Any]:
        return a if ctx.needs_input_grad[1] else None, b

    @staticmethod
    def left(dy: Tensor, a: Any, b: Any) -> Tensor:
        return elementwise("divide", dy, b)

    @staticmethod
    def right(dy: Tensor, a: Any, b: Any) -> Tensor:
        return elementwise("divisor_backward", dy, a, b)


class Power(Binary):
    name = "power"

    @staticmethod
    def left(dy: Tensor, a: Any, b: Any) -> Tensor:
        return elementwise("base_backward", dy, a, b)

    @staticmethod
    def right(dy: Tensor, a: Any, b: Any) -> Tensor:
        return elementwise("exponent_backward", dy, a, b)


class Negative(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor) -> Tensor:
        return elementwise("negative", x)

    backward = forward


class Absolute(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor) -> Tensor:
        ctx.x = x
        return elementwise("absolute", x)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return elementwise("absolute_backward", dy, ctx.x)


class MatMul(Function):
    _half_from = 0

    @staticmethod
    def forward(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
        ctx.shapes = a.shape, b.shape
        ctx.operands = Multiply.keep(ctx, a, b)
        return multiply_matrices(a, b)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (a, b), (a_shape, b_shape) = ctx.operands, ctx.shapes
        da = db = None
        if ctx.needs_input_grad[0]:
            da = sum_to(multiply_matrices(dy, b, transpose_b=True), a_shape)
        if ctx.needs_input_grad[1]:
            if len(b_shape) == 2:  # one deep product, instead of a stack of them and its sum
                a, dy = as_matrix(a), as_matrix(dy)
            db = sum_to(multiply_matrices(a, dy, transpose_a=True), b_shape)
        return da, db


def as_matrix(x: Tensor) -> Tensor:
    """A view with all axes but the last as one."""
    return x._view((math.prod(x.shape[:-1]), x.shape[-1]))


def matmul(a: Tensor, b: Any) -> Tensor:
    """NumPy's `@`: a vector counts as one row on the left, and as one column on the right."""
    if not isinstance(as_operand(b), Tensor) or 0 in (a.ndim, b.ndim):
        raise ArgumentError("@ needs a Tensor of one axis or more on each side")
    dtype = result_dtype((a.dtype, b.dtype))
    left, right = (x if x.dtype == dtype else x.astype(dtype) for x in (a, b))
    y: Tensor = MatMul.apply(
        left.reshape(1, a.size) if a.ndim == 1 else left, right.reshape(b.size, 1) if b.ndim == 1 else right
    )
    shape = y.shape[:-2] + y.shape[-2:-1] * (a.ndim > 1) + y.shape[-1:] * (b.ndim > 1)
    return y if shape == y.shape else y.reshape(shape)
