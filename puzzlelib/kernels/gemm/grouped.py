"""Products of each group of a 3-d Tensor, which the GEMM core reads and writes through strides.

Such a Tensor holds G matrices of b rows and p columns. In the format "gbp" its shape is (G, b, p), and in
"bgp" it is (b, G, p). An operand with one group serves all groups of the other.
"""

from ...errors import ArgumentError
from ...opencl import Shape, Tensor
from ...opencl.views import Array, tensor_of
from ..launch import expect_floats, planned, unrecorded
from ..launch.layouts import Layout, in_place_of_copies, layout_of
from ..launch.outputs import output_for
from .core import gemm
from .epilogue import Epilogue
from .loaders import Loader, strided
from .operands import span_of
from .product import Destination, Product


@planned
def groups_first(name: str, x: Layout, layout: str) -> Layout:
    """The same in the format "gbp"."""
    if layout not in ("gbp", "bgp"):
        raise ArgumentError(f"a format is 'gbp' or 'bgp', got {layout!r}")
    if len(x.shape) != 3:
        raise ArgumentError(f"{name} must have 3 axes, in the format {layout!r}, got shape {x.shape}")
    order, strides = list(map(layout.index, "gbp")), x.strides_in(x.shape)
    return Layout(x.dtype, tuple(x.shape[axis] for axis in order), tuple(strides[axis] for axis in order))


@unrecorded
def mul_tensor_batch(
    a: Array,
    b: Array,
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
    expect_floats(a=tensor_of(a), b=tensor_of(b), bias=bias, out=out)
    read_a, read_b = in_place_of_copies((a, b), () if out is None else (out,))
    left, right = (
        groups_first("a", layout_of(read_a), format_a),
        groups_first("b", layout_of(read_b), format_b),
    )
    bias_shape = None if bias is None else bias.shape
    product, shape = _describe(left, right, transpose_a, transpose_b, format_out, bias_shape)
    out = output_for(out, shape, beta, span_of(a), span_of(b), bias)
    gemm(product, tensor_of(read_a), tensor_of(read_b), out, Epilogue(bias), alpha, beta)
    return out


@unrecorded
def mul_tensor_on_vec_group(
    tensor: Array,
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
    expect_floats(tensor=tensor_of(tensor), vecs=vecs, bias=bias, out=out)
    (read,) = in_place_of_copies((tensor,), () if out is None else (out,))
    matrices = groups_first("tensor", layout_of(read), format_t)
    groups, length = matrices.shape[0], matrices.shape[1 if transpose_t else 2]
    if vecs.shape[1:] != (length,):
        raise ArgumentError(f"vecs must have shape ({groups} or 1, {length}), got {vecs.shape}")
    rows, bias_shape = Layout(vecs.dtype, (len(vecs), 1, length), None), None if bias is None else bias.shape
    product, shape = _describe(rows, matrices, False, not transpose_t, "gbp", bias_shape)
    out = output_for(out, shape[::2], beta, span_of(tensor), vecs, bias)
    gemm(product, vecs, tensor_of(read), out, Epilogue(bias), alpha, beta)
    return out


@planned
def _describe(
    a: Layout, b: Layout, transpose_a: bool, transpose_b: bool, format_out: str, bias: Shape | None
) -> tuple[Product, Shape]:
    m, k = a.shape[:0:-1] if transpose_a else a.shape[1:]
    k_of_b, n = b.shape[:0:-1] if transpose_b else b.shape[1:]
    if k != k_of_b:
        raise ArgumentError(f"cannot multiply {m}×{k} by {k_of_b}×{n} matrices")
    of_a, of_b = a.shape[0], b.shape[0]
    if of_a != of_b and 1 not in (of_a, of_b):
        raise ArgumentError(f"the operands have {of_a} and {of_b} groups: they must agree, or one be 1")
    groups = of_b if of_a == 1 else of_a
    if bias not in (None, (groups, n), (1, n), (n,)):
        raise ArgumentError(f"bias must have shape ({groups} or 1, {n}) or ({n},), got {bias}")
    shape = (groups, m, n) if format_out == "gbp" else (m, groups, n)
    out = groups_first("out", Layout(a.dtype, shape, None), format_out)
    group_stride, row_stride, _ = out.strides_in(out.shape)
    destination = Destination(group_stride, row_stride, bias_stride=n if bias == (groups, n) else 0)
    loaders = _loader(a, k_last=not transpose_a), _loader(b, k_last=transpose_b)
    return Product(groups, m, n, k, *loaders, destination, "mul_tensor_batch", (groups, a.shape[2], n)), shape


def _loader(x: Layout, k_last: bool) -> Loader:
    strides = x.strides_in(x.shape)
    return strided(x.shape[1:], strides[1:], strides[:1], k_last=k_last)
