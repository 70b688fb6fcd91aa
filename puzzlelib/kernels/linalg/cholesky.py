"""Cholesky's factor and what follows from it. blocks.cl does up to 128×128; larger matrices are halved, and
products of the GEMM core join the halves. Inside, a factor is upper triangular, so that rows are dense."""

from ...errors import ArgumentError
from ...opencl import DType, Shape, Target, Tensor, compute_dtype
from ...opencl.faults import FAULTS
from ...opencl.lazy_copies import view_of
from ...opencl.views import Array, View, tensor_of
from ...opencl.watchdog import work_of
from ..gemm.matmul import matmul
from ..launch import Launch, expect_floats, make_kernel, pack, planned, round_up, unrecorded, vec_size_for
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


def _factor(a: Array, first_row: int) -> Tensor:
    u, size = tensor_of(a)._new(a.shape), a.shape[-1]
    if size <= BLOCK:
        launch = _over_blocks(u.driver.runtime.target, u.dtype, "factor_block", u.shape, first_row=first_row)
        launch(_contiguous(a), u, FAULTS, writes=(u,))
        return u
    top, bottom = _halves(size)
    corner = _factor(_part(a, top, top), first_row)
    edge = _solve(corner, _part(a, top, bottom), upper=True, transposes=True)
    rest = matmul(edge, edge, transpose_a=True, alpha=-1, residual=convert(_part(a, bottom, bottom)))
    assign(_part(u, top, top), corner)
    assign(_part(u, top, bottom), edge)
    assign(_part(u, bottom, top), 0)
    assign(_part(u, bottom, bottom), _factor(rest, first_row + bottom.start))
    return u


def _solve(t: Array, b: Array, upper: bool, transposes: bool) -> Tensor:
    """With t or its transpose. A block is inverted and multiplied, which is parallel for any `b`."""
    size = t.shape[-1]
    if size <= BLOCK:
        return matmul(_invert_block(t, is_transposed=upper), b, transpose_a=upper != transposes)
    top, bottom = _halves(size)
    first, second = (top, bottom) if upper == transposes else (bottom, top)
    known = _solve(_part(t, first, first), _part(b, first, _ALL), upper, transposes)
    edge = _part(t, top, bottom) if upper else _part(t, bottom, top)
    rest = matmul(edge, known, transpose_a=transposes, alpha=-1, residual=convert(_part(b, second, _ALL)))
    x = known._new(b.shape)
    assign(_part(x, first, _ALL), known)
    assign(_part(x, second, _ALL), _solve(_part(t, second, second), rest, upper, transposes))
    return x


def _inverse(u: Array) -> Tensor:
    """Of the transpose of an upper triangular matrix."""
    size = u.shape[-1]
    if size <= BLOCK:
        return _invert_block(u, is_transposed=True)
    top, bottom = _halves(size)
    corner, rest = (_inverse(_part(u, each, each)) for each in (top, bottom))
    x, edge = corner._new(u.shape), matmul(_part(u, top, bottom), corner, transpose_a=True)
    assign(_part(x, top, top), corner)
    assign(_part(x, top, bottom), 0)
    assign(_part(x, bottom, top), matmul(rest, edge, alpha=-1))
    assign(_part(x, bottom, bottom), rest)
    return x


def _invert_block(t: Array, is_transposed: bool) -> Tensor:
    """The inverse of the lower triangle of t, or of its transpose."""
    x = tensor_of(t)._new(t.shape)
    launch = _over_blocks(x.driver.runtime.target, x.dtype, "invert_block", x.shape, is_transposed)
    launch(_contiguous(t), x, writes=(x,))
    return x


@planned
def _over_blocks(
    target: Target, dtype: DType, function: str, shape: Shape, is_transposed: bool = False, first_row: int = 0
) -> Launch:
    (count, size, _), group = shape, min(BLOCK, target.max_group) if target.is_gpu else 1
    files, vec_size = ("linalg/blocks.cl",), vec_size_for(target, dtype, on_gpu=1)
    kernel = make_kernel(target, files, function, dtype, vec_size=vec_size, group=group, READS_AHEAD=False)
    down, across = (1, size) if is_transposed else (size, 1)
    parameters = pack(kernel, "Block", size=size, first_row=first_row, down=down, across=across)
    products = BLOCK * size * size // 2  # a short row takes as long as a full one
    return Launch(kernel, count, parameters, work_of(products, products, dtype))


def _halves(size: int) -> tuple[slice, slice]:
    middle = round_up(size // 2, BLOCK)
    return slice(0, middle), slice(middle, size)


def _part(x: Array, rows: slice, columns: slice) -> View:
    tensor, (count, height, width), strides = view_of(x)
    down, across = range(height)[rows], range(width)[columns]
    corner = tensor._view((0,), down.start * strides[1] + across.start * strides[2])
    return View(corner, (count, len(down), len(across)), strides)


def _contiguous(x: Array) -> Tensor:
    return convert(x) if isinstance(x, View) else x


def _transposed(x: Tensor, dtype: DType) -> Tensor:
    size = x.shape[-1]
    return convert(View(x, x.shape, (size * size, 1, size)), dtype)


def _as(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else convert(x, dtype)
