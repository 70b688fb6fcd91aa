"""Matrix products."""

import math
from typing import NamedTuple

from ...errors import ArgumentError
from ...opencl.shapes import Shape, broadcast_shapes
from ...opencl.tensor import Tensor
from ..cores.expression import Builder, Expression
from ..launch import expect_floats, expect_shape, planned, unrecorded
from ..launch.outputs import output_for
from ..launch.primitive import perform
from ..pointwise.elementwise import assign
from .core import gemm
from .epilogue import Epilogue, Multiply
from .product import Destination, Product, strided


@unrecorded
def matmul(
    a: Tensor,
    b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """relu(alpha · a @ b + beta · out + bias + residual), over the last two axes; the others broadcast.

    `bias` has one value for each column, and `residual` the result's shape. With beta 0, `out` is not read.
    """
    expect_floats(a=a, b=b, bias=bias, residual=residual, out=out)
    product, shape = _describe(a.shape, b.shape, transpose_a, transpose_b)
    expect_shape("bias", bias, shape[-1:])
    expect_shape("residual", residual, shape)
    out = output_for(out, shape, beta, a, b, bias, residual)
    a, b, epilogue_op = _stacked(a, shape[:-2]), _stacked(b, shape[:-2]), _tail(residual is not None, relu)
    if beta == 0:
        operation = Multiply(MatrixProduct(product, float(alpha)), epilogue_op)
        perform(operation, (a, b, bias, residual), (out, None, None, None))
    else:
        gemm(product, a, b, out, Epilogue(bias, epilogue_op, residual), alpha, beta)
    return out


class MatrixProduct(NamedTuple):
    product: Product
    alpha: float

    def launch(self, a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue) -> None:
        gemm(self.product, a, b, out, epilogue, self.alpha)


@planned
def _tail(residual: bool, relu: bool) -> Expression | None:
    builder = Builder()
    value = builder.operand("sum")
    if residual:
        value = builder.call("pointwise/elementwise.cl", "add", value, builder.operand("residual"))
    if relu:
        value = builder.call("pointwise/elementwise.cl", "relu", value)
    return builder.finish([value])[0] if residual or relu else None


def _stacked(x: Tensor, stack: Shape) -> Tensor:
    """A loader has one batch stride, so a stack that is broadcast along only some axes is written out."""
    if math.prod(x.shape[:-2]) in (1, math.prod(stack)):
        return x
    expanded = x._new(stack + x.shape[-2:])
    assign(expanded, x)
    return expanded


@planned
def _describe(a: Shape, b: Shape, transpose_a: bool, transpose_b: bool) -> tuple[Product, Shape]:
    if len(a) < 2 or len(b) < 2:
        raise ArgumentError(f"matmul needs two axes or more on each side, got shapes {a} and {b}")
    rows, depth = a[:-3:-1] if transpose_a else a[-2:]
    depth_b, columns = b[:-3:-1] if transpose_b else b[-2:]
    if depth != depth_b:
        raise ArgumentError(
            f"cannot multiply {rows}×{depth} by {depth_b}×{columns} matrices (shapes {a} and {b})"
        )
    stack = broadcast_shapes(a[:-2], b[:-2])
    shape, batch = (*stack, rows, columns), math.prod(stack)
    one_a, one_b = math.prod(a[:-2]) == 1, math.prod(b[:-2]) == 1
    family = (a[-1], columns, rows) if len(b) > 2 else (a[-1], columns)
    if len(b) == 2 and not transpose_a:  # the stack is then one tall matrix
        batch, rows = 1, batch * rows
    product = Product(
        batch,
        rows,
        columns,
        depth,
        strided(rows, depth, depth_fast=not transpose_a, batch_stride=0 if one_a else rows * depth),
        strided(columns, depth, depth_fast=transpose_b, batch_stride=0 if one_b else depth * columns),
        Destination(rows * columns, columns),
        "matmul",
        family,
    )
    return product, shape
