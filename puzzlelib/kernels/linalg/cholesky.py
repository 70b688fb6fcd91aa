"""Cholesky's factor and what follows from it. blocks.cl does up to 128×128; larger matrices are halved, and
products of the GEMM core join the halves. Inside, a factor is upper triangular, so that rows are dense."""

import numpy as np

from ...errors import ArgumentError
from ...opencl.dtypes import DType, compute_dtype
from ...opencl.faults import FAULTS
from ...opencl.programs import Kernel
from ...opencl.target import Target
from ...opencl.tensor import Tensor
from ...opencl.views import View
from ...opencl.watchdog import work_of
from ..gemm.matmul import matmul
from ..launch import (
    Launch,
    expect_floats,
    make_kernel,
    pack_in_order,
    planned,
    round_up,
    unrecorded,
    vec_size_for,
)
from ..pointwise.elementwise import assign, convert
from .diagonals import as_stack

BLOCK = 128
_ALL = slice(None)


@unrecorded
def cholesky(a: Tensor) -> Tensor:
    """The lower triangular L with a = L @ L.T, from the lower triangle of each matrix.

    One that is not positive definite raises an ArgumentError with its index, at the next wait for the device.
    """
    return _transposed(_factor_of(a), a.dtype)._view(a.shape)


@unrecorded
def positive_definite_inverse(a: Tensor) -> Tensor:
    """The inverse of each matrix, from its lower triangle. Errors are as for `cholesky`."""
    root = _inverse(_factor_of(a))
    return _as(matmul(root, root, transpose_a=True), a.dtype)._view(a.shape)


@unrecorded
def solve_triangular(a: Tensor, b: Tensor, *, upper: bool) -> Tensor:
    """The x with a @ x = b, from the upper or the lower triangle of `a`. The stacks have the same shape."""
    expect_floats(a=a, b=b)
    stack, real = as_stack("a", a), compute_dtype(a.dtype)
    if b.shape[:-1] != a.shape[:-1]:
        wanted = ", ".join(map(str, a.shape[:-1]))
        raise ArgumentError(f"b must have shape ({wanted}, columns), since a has {a.shape}, got {b.shape}")
    rows = _as(b._view((*stack.shape[:2], b.shape[-1])), real)
    return _as(_solve(_as(stack, real), rows, upper, transposes=False), b.dtype)._view(b.shape)


def _factor_of(a: Tensor) -> Tensor:
    return _factor(_transposed(as_stack("a", a), compute_dtype(a.dtype)), first_row=0)


def _factor(a: Tensor, first_row: int) -> Tensor:
    u, size = a._new(), a.shape[-1]
    if size <= BLOCK:
        _over_blocks("factor_block", a, first_row)(a, u, FAULTS, writes=(u,))
        return u
    head, tail = _halves(size)
    corner = _factor(convert(_part(a, head, head)), first_row)
    edge = _solve(corner, convert(_part(a, head, tail)), upper=True, transposes=True)
    rest = matmul(edge, edge, transpose_a=True, alpha=-1, residual=convert(_part(a, tail, tail)))
    assign(_part(u, head, head), corner)
    assign(_part(u, head, tail), edge)
    assign(_part(u, tail, head), 0)
    assign(_part(u, tail, tail), _factor(rest, first_row + tail.start))
    return u


def _solve(t: Tensor, b: Tensor, upper: bool, transposes: bool) -> Tensor:
    """With t or its transpose. A block is inverted and multiplied, which is parallel for any `b`."""
    size = t.shape[-1]
    if size <= BLOCK:
        return matmul(_invert_block(t, is_transposed=upper), b, transpose_a=upper != transposes)
    head, tail = _halves(size)
    first, second = (head, tail) if upper == transposes else (tail, head)
    known = _solve(convert(_part(t, first, first)), convert(_part(b, first, _ALL)), upper, transposes)
    edge = convert(_part(t, head, tail) if upper else _part(t, tail, head))
    rest = matmul(edge, known, transpose_a=transposes, alpha=-1, residual=convert(_part(b, second, _ALL)))
    x = b._new()
    assign(_part(x, first, _ALL), known)
    assign(_part(x, second, _ALL), _solve(convert(_part(t, second, second)), rest, upper, transposes))
    return x


def _inverse(u: Tensor) -> Tensor:
    """Of the transpose of an upper triangular matrix."""
    size = u.shape[-1]
    if size <= BLOCK:
        return _invert_block(u, is_transposed=True)
    head, tail = _halves(size)
    x, (corner, rest) = u._new(), (_inverse(convert(_part(u, each, each))) for each in (head, tail))
    edge = matmul(convert(_part(u, head, tail)), corner, transpose_a=True)
    assign(_part(x, head, head), corner)
    assign(_part(x, head, tail), 0)
    assign(_part(x, tail, head), matmul(rest, edge, alpha=-1))
    assign(_part(x, tail, tail), rest)
    return x


def _invert_block(t: Tensor, is_transposed: bool) -> Tensor:
    """The inverse of the lower triangle of t, or of its transpose."""
    x, size = t._new(), t.shape[-1]
    strides = map(np.int32, (1, size) if is_transposed else (size, 1))
    _over_blocks("invert_block", t, 0)(t, x, *strides, writes=(x,))
    return x


def _over_blocks(function: str, blocks: Tensor, first_row: int) -> Launch:
    kernel, size = _kernel(blocks.driver.runtime.target, blocks.dtype, function), blocks.shape[-1]
    products = BLOCK * size * size // 2  # a short row takes as long as a full one
    return Launch(
        kernel, len(blocks), pack_in_order(size, first_row), work_of(products, products, blocks.dtype)
    )


@planned
def _kernel(target: Target, dtype: DType, function: str) -> Kernel:
    group, vec_size = (
        min(BLOCK, target.max_group) if target.is_gpu else 1,
        vec_size_for(target, dtype, on_gpu=1),
    )
    return make_kernel(
        target, ("linalg/blocks.cl",), function, dtype, vec_size=vec_size, group=group, READS_AHEAD=False
    )


def _halves(size: int) -> tuple[slice, slice]:
    middle = round_up(size // 2, BLOCK)
    return slice(0, middle), slice(middle, size)


def _part(x: Tensor, rows: slice, columns: slice) -> View:
    count, height, width = x.shape
    down, across = range(height)[rows], range(width)[columns]
    corner = x._view((0,), down.start * width + across.start)
    return View(corner, (count, len(down), len(across)), (height * width, width, 1))


def _transposed(x: Tensor, dtype: DType) -> Tensor:
    size = x.shape[-1]
    return convert(View(x, x.shape, (size * size, 1, size)), dtype)


def _as(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else convert(x, dtype)
