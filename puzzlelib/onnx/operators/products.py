"""Matrix products."""

from ...opencl import Tensor, is_float
from ...ops.einsum.contraction import einsum
from ...ops.gemm import linear
from .node import Node, Run, as_type, operator, plain


@plain("Einsum")
def read_einsum(*operands: Tensor, equation: str) -> Tensor:
    y = einsum(equation, *operands)
    return y if is_float(y.dtype) else as_type(y, operands[0].dtype)


@operator("Gemm")
def gemm(node: Node) -> Run:
    node.expect_floats()
    alpha, beta = node.get("alpha", 1.0), node.get("beta", 1.0)
    transposes_a, transposes_b = node.get("transA", 0), node.get("transB", 0)
    node.is_composite = alpha != 1 or beta not in (0, 1)

    def run(a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        a, c = a.swapaxes(-1, -2) if transposes_a else a, c if beta else None
        is_linear = transposes_b and b.ndim == 2
        b = b.swapaxes(-1, -2) if transposes_b and not is_linear else b
        is_bias = is_linear and alpha == beta == 1 and c is not None and c.shape == b.shape[:1]
        y = linear(a, b, c if is_bias else None) if is_linear else a @ b
        y = y if alpha == 1 else y * alpha
        return y if is_bias or c is None else y + (c if beta == 1 else c * beta)

    return run
