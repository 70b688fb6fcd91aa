"""Vectors and matrices beside the matrix product: linear combinations, sums, dot and outer products.

Where there is a `beta`, the result is alpha · value + beta · out, and with beta 0, `out` is not read.
"""

from ...errors import ArgumentError
from ...opencl import Shape, Tensor, compute_dtype
from ..cores.map import Map
from ..cores.map_reduce import add_up
from ..cores.reduce import Reduction
from ..gemm.grouped import groups_first, mul_tensor_on_vec_group
from ..launch import expect_floats, expect_shape, unrecorded
from ..launch.layouts import layout_of
from ..launch.outputs import output_for
from ..pointwise.elementwise import apart_from, convert
from ..pointwise.functions import float_function
from ..reducing.reductions import reduced_shape

_FILE = "linalg/vectors.cl"
_DOT = Reduction("reducing/reductions.cl", "product_sum")


def _expect_axes(count: int, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if tensor.ndim != count:
            raise ArgumentError(f"{name} must be {count}-d, got shape {tensor.shape}")


@unrecorded
def add_scaled(
    x: Tensor, y: Tensor, out: Tensor | None = None, alpha: float = 1.0, beta: float = 1.0
) -> Tensor:
    """alpha · x + beta · y, for one shape. `out` may be `x` or `y`."""
    expect_floats(x=x, y=y, out=out)
    expect_shape("y", y, x.shape)
    expect_shape("out", out, x.shape)
    out = x._new() if out is None else out
    Map(_FILE, "combine_two")((apart_from(out, x), apart_from(out, y), alpha, beta), out)
    return out


@unrecorded
def add_vec_to_mat(
    vec: Tensor,
    mat: Tensor,
    axis: int = 0,
    out: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    gamma: float = 0.0,
) -> Tensor:
    """alpha · vec + beta · mat + gamma · out. To add in place, pass `out=mat`.

    With axis 0, `vec` has a value for each row, and with axis 1 for each column; a shorter one that divides
    the width repeats along the row. `mat` may be a batch of G matrices, with a (G, length) or one `vec`.
    """
    expect_floats(vec=vec, mat=mat, out=out)
    expect_shape("out", out, mat.shape)
    vec_shape, shape = _aligned(vec.shape, mat.shape, axis)
    out = output_for(None, mat.shape, gamma, mat) if out is None else out
    result = out._view(shape)
    terms = apart_from(result, vec._view(vec_shape)), apart_from(result, mat._view(shape))
    if gamma:
        Map(_FILE, "combine_three")((*terms, result, alpha, beta, gamma), result)
    else:
        Map(_FILE, "combine_two")((*terms, alpha, beta), result)
    return out


def _aligned(vec: Shape, mat: Shape, axis: int) -> tuple[Shape, Shape]:
    """Shapes in which the vectors broadcast to the matrices."""
    if len(mat) not in (2, 3) or axis not in (0, 1):
        raise ArgumentError(
            f"expected a matrix or a batch of them, and axis 0 or 1; got {mat} and axis {axis}"
        )
    (groups, rows, columns), (count, length) = (1, *mat)[-3:], (1, 1, *vec)[-2:]
    wanted = (rows, columns)[axis]
    fits = length == wanted or (axis == 1 and length > 0 and columns % length == 0)
    if len(vec) not in (1, 2) or count not in (1, groups) or not fits:
        raise ArgumentError(
            f"along axis {axis} of shape {mat}, expected {wanted} values{', or a divisor of that,' * axis} "
            f"for all matrices or for each, got shape {vec}"
        )
    if axis == 0:
        return (count, rows, 1), (groups, rows, columns)
    return (count, 1, length), (groups, rows * columns // max(length, 1), length)


@unrecorded
def mul_matrix_on_vec(
    mat: Tensor,
    vec: Tensor,
    out: Tensor | None = None,
    transpose_mat: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Tensor:
    """alpha · mat @ vec + beta · out."""
    expect_floats(mat=mat, vec=vec, out=out)
    _expect_axes(2, mat=mat)
    rows, columns = mat.shape[::-1] if transpose_mat else mat.shape
    expect_shape("vec", vec, (columns,))
    out = output_for(out, (rows,), beta, mat, vec)
    mul_tensor_on_vec_group(mat[None], vec[None], out[None], "gbp", transpose_mat, alpha, beta)
    return out


def _reduce(inputs: tuple[Tensor, ...], axis: int, out: Tensor | None, alpha: float, beta: float) -> Tensor:
    """Sums one Tensor, or the products of two."""
    out = output_for(out, reduced_shape(inputs[0].shape, (axis,), False), beta, *inputs)
    sums = out if (alpha, beta) == (1, 0) else out._new(dtype=compute_dtype(out.dtype))
    if len(inputs) == 1:
        add_up(inputs[0], (axis,), sums, out.dtype)
    else:
        _DOT(inputs, (axis,), sums, dtype=out.dtype)
    if sums is not out:
        Map(_FILE, "combine_two")((sums, out, alpha, beta), out)
    return out


@unrecorded
def sum_on_matrix(
    mat: Tensor, out: Tensor | None = None, cols: bool = True, alpha: float = 1.0, beta: float = 0.0
) -> Tensor:
    """alpha · the sum of each column, or without `cols` of each row, + beta · out."""
    expect_floats(mat=mat, out=out)
    _expect_axes(2, mat=mat)
    return _reduce((mat,), 0 if cols else 1, out, alpha, beta)


@unrecorded
def sum_on_tensor_group(
    tensor: Tensor,
    out: Tensor | None = None,
    format_t: str = "bgp",
    cols: bool = True,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> Tensor:
    """`sum_on_matrix` for each group of a Tensor in one of the formats of `mul_tensor_batch`.

    With `cols` the result is (G, p), and without it has the Tensor's first two axes.
    """
    expect_floats(tensor=tensor, out=out)
    groups_first("tensor", layout_of(tensor), format_t)
    return _reduce((tensor,), format_t.index("b" if cols else "p"), out, alpha, beta)


@unrecorded
def dot(x: Tensor, y: Tensor) -> Tensor:
    """The sum of x · y over all elements, as a 0-d Tensor."""
    expect_floats(x=x, y=y)
    expect_shape("y", y, x.shape)
    return _reduce((x._view((x.size,)), y._view((y.size,))), 0, None, 1, 0)


@unrecorded
def dot_batch(
    xs: Tensor, ys: Tensor, out: Tensor | None = None, alpha: float = 1.0, beta: float = 0.0
) -> Tensor:
    """alpha · the dot product of each row of `xs` and of `ys` + beta · out: (G, n), (G, n) → (G,)."""
    expect_floats(xs=xs, ys=ys, out=out)
    _expect_axes(2, xs=xs)
    expect_shape("ys", ys, xs.shape)
    return _reduce((xs, ys), 1, out, alpha, beta)


@unrecorded
def vector_norm(x: Tensor, ord: int = 2) -> Tensor:
    """The L1 or the L2 norm of all elements, as a 0-d Tensor."""
    expect_floats(x=x)
    if ord not in (1, 2):
        raise ArgumentError(f"ord is 1 or 2, got {ord!r}")
    total = x._new((), compute_dtype(x.dtype))
    operation = Reduction("reducing/reductions.cl", "absolute_sum" if ord == 1 else "square_sum")
    operation((x._view((x.size,)),), (0,), total, dtype=x.dtype)
    norm = total if ord == 1 else float_function("sqrt", total)
    return norm if norm.dtype == x.dtype else convert(norm, x.dtype)


def _outer(x: Tensor, y: Tensor, out: Tensor | None, alpha: float, beta: float) -> Tensor:
    out = output_for(out, x.shape + y.shape[-1:], beta, x, y)
    factors = x._view((*x.shape, 1)), y._view((*y.shape[:-1], 1, y.shape[-1]))
    if beta:
        Map(_FILE, "add_scaled_product")((*factors, out, alpha, beta), out)
    else:
        Map(_FILE, "scaled_product")((*factors, alpha), out)
    return out


@unrecorded
def outer(x: Tensor, y: Tensor, out: Tensor | None = None, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    """alpha · x[i] · y[j] + beta · out[i, j]."""
    expect_floats(x=x, y=y, out=out)
    _expect_axes(1, x=x, y=y)
    return _outer(x, y, out, alpha, beta)


@unrecorded
def outer_batch(
    xs: Tensor, ys: Tensor, out: Tensor | None = None, alpha: float = 1.0, beta: float = 0.0
) -> Tensor:
    """`outer` for each row: (G, m), (G, n) → (G, m, n)."""
    expect_floats(xs=xs, ys=ys, out=out)
    _expect_axes(2, xs=xs, ys=ys)
    expect_shape("ys", ys, (len(xs), ys.shape[1]))
    return _outer(xs, ys, out, alpha, beta)
