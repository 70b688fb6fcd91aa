"""Products of each group of a 3-d Tensor, which the GEMM core reads and writes through strides.

Such a Tensor holds G matrices of b rows and p columns. In the format "gbp" its shape is (G, b, p), and in
"bgp" it is (b, G, p). An operand with one group serves all groups of the other.
"""

from typing import NamedTuple

from ...errors import ArgumentError
from ...opencl.shapes import Shape
from ...opencl.tensor import Tensor
from ..launch import expect_floats, planned, unrecorded
from ..launch.outputs import output_for
from .core import gemm
from .epilogue import Epilogue
from .product import Destination, Product, strided


class Matrices(NamedTuple):
    groups: int
    rows: int
    columns: int
    group_stride: int
    row_stride: int


def matrices_of(name: str, shape: Shape, layout: str) -> Matrices:
    _check_format(layout)
    if len(shape) != 3:
        raise ArgumentError(f"{name} must have 3 axes, in the format {layout!r}, got shape {shape}")
    groups, rows, columns = shape if layout == "gbp" else (shape[1], shape[0], shape[2])
    strides = (rows * columns, columns) if layout == "gbp" else (columns, groups * columns)
    return Matrices(groups, rows, columns, 0 if groups == 1 else strides[0], strides[1])


def _check_format(layout: str) -> None:
    if layout not in ("gbp", "bgp"):
        raise ArgumentError(f"a format is 'gbp' or 'bgp', got {layout!r}")


@unrecorded
def mul_tensor_batch(
    a: Tensor,
    b: Tensor,
    format_a: str = "bgp",
    format_b: str = "bgp",
    out: Tensor | None = None,
    format_out: str = "bgp",
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Tensor | None = None,
) -> Tensor:
    """alpha · a[g] @ b[g] + beta · out[g] + bias[g] for each group g.

    A Tensor of G matrices of b rows and p columns is (G, b, p) in the format "gbp" and (b, G, p) in "bgp".
    An operand with one group serves all. `bias` is (G, p), (1, p) or (p,). With beta 0, `out` is not read.
    """
    expect_floats(a=a, b=b, bias=bias, out=out)
    left, right = matrices_of("a", a.shape, format_a), matrices_of("b", b.shape, format_b)
    bias_shape = None if bias is None else bias.shape
    product, shape = _describe(left, right, transpose_a, transpose_b, format_out, bias_shape)
    out = output_for(out, shape, beta, a, b, bias)
    gemm(product, a, b, out, Epilogue(bias), alpha, beta)
    return out


@unrecorded
def mul_tensor_on_vec_group(
    tensor: Tensor,
    vecs: Tensor,
    out: Tensor | None = None,
    format_t: str = "bgp",
    transpose_t: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Tensor | None = None,
) -> Tensor:
    """alpha · tensor[g] @ vecs[g] + beta · out[g] + bias[g] for each group g, as in `mul_tensor_batch`.

    `vecs` is (G, p) or (1, p), and the result (G, b). With `transpose_t`, b and p change places.
    """
    expect_floats(tensor=tensor, vecs=vecs, bias=bias, out=out)
    matrices = matrices_of("tensor", tensor.shape, format_t)
    length = matrices.rows if transpose_t else matrices.columns
    if vecs.shape[1:] != (length,):
        raise ArgumentError(f"vecs must have shape ({matrices.groups} or 1, {length}), got {vecs.shape}")
    rows = matrices_of("vecs", (len(vecs), 1, length), "gbp")
    product, shape = _describe(
        rows, matrices, False, not transpose_t, "gbp", None if bias is None else bias.shape
    )
    out = output_for(out, shape[::2], beta, tensor, vecs, bias)
    gemm(product, vecs, tensor, out, Epilogue(bias), alpha, beta)
    return out


@planned
def _describe(
    a: Matrices, b: Matrices, transpose_a: bool, transpose_b: bool, format_out: str, bias: Shape | None
) -> tuple[Product, Shape]:
    rows, depth = (a.columns, a.rows) if transpose_a else (a.rows, a.columns)
    depth_b, columns = (b.columns, b.rows) if transpose_b else (b.rows, b.columns)
    if depth != depth_b:
        raise ArgumentError(f"cannot multiply {rows}×{depth} by {depth_b}×{columns} matrices")
    if a.groups != b.groups and 1 not in (a.groups, b.groups):
        raise ArgumentError(
            f"the operands have {a.groups} and {b.groups} groups: they must agree, or one be 1"
        )
    groups = b.groups if a.groups == 1 else a.groups
    if bias not in (None, (groups, columns), (1, columns), (columns,)):
        raise ArgumentError(f"bias must have shape ({groups} or 1, {columns}) or ({columns},), got {bias}")
    shape = (groups, rows, columns) if format_out == "gbp" else (rows, groups, columns)
    out = matrices_of("out", shape, format_out)
    product = Product(
        groups,
        rows,
        columns,
        depth,
        strided(rows, depth, depth_fast=not transpose_a, pitch=a.row_stride, batch_stride=a.group_stride),
        strided(columns, depth, depth_fast=transpose_b, pitch=b.row_stride, batch_stride=b.group_stride),
        Destination(
            out.group_stride, out.row_stride, bias_stride=columns if bias == (groups, columns) else 0
        ),
        "mul_tensor_batch",
        (groups, a.columns, columns),
    )
    return product, shape
