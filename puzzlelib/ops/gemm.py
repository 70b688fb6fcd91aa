"""Matrix products, and the layers that are one."""

import math
from typing import Any

from .. import kernels
from ..autograd.precision import CAST_FLOATS, autocast_dtype
from ..errors import ArgumentError
from ..kernels import mul_tensor_batch, sum_on_tensor_group
from ..kernels.launch import expect_floats
from ..opencl import Shape, Tensor
from ..opencl.dispatch_cache import cached
from ..opencl.dtypes import result_dtype
from .operands import as_operand
from .record import Op


def as_matrix(x: Tensor) -> Tensor:
    """A view with all axes but the last as one."""
    return x._view((math.prod(x.shape[:-1]), x.shape[-1]))


def _right_backward(dy: Tensor, a: Tensor, b_shape: Shape) -> Tensor:
    if len(b_shape) == 2:  # one product with a long K, instead of a stack of them and its sum
        a, dy = as_matrix(a), as_matrix(dy)
    return kernels.matmul(a, dy, transpose_a=True)


matmul = Op(
    "matmul",
    kernels.matmul,
    {"a": lambda dy, b: kernels.matmul(dy, b, transpose_b=True), "b": _right_backward},
    half_from=0,
    create_graph="linear",
    onnx="MatMul",
)


@matmul.entry
def _(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """NumPy's `@`: a vector counts as one row on the left, and as one column on the right."""
    is_plain = isinstance(a, Tensor) and isinstance(b, Tensor) and not (transpose_a or transpose_b)
    if is_plain and a.dtype is b.dtype and len(a.shape) > 1 and len(b.shape) > 1:
        return matmul.apply(a, b)  # type: ignore[no-any-return]
    a, b = as_operand(a), as_operand(b)
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)) or 0 in (a.ndim, b.ndim):
        raise ArgumentError("@ needs a Tensor of one axis or more on each side")
    if not (
        autocast_dtype() is not None and a.dtype in CAST_FLOATS and b.dtype in CAST_FLOATS
    ):  # or `apply` converts them
        dtype = result_dtype((a.dtype, b.dtype))
        a, b = (x if x.dtype == dtype else x.astype(dtype) for x in (a, b))
    a, b = a.swapaxes(-1, -2) if transpose_a else a, b.swapaxes(-1, -2) if transpose_b else b
    y: Tensor = matmul.apply(
        a.reshape(1, a.size) if a.ndim == 1 else a, b.reshape(b.size, 1) if b.ndim == 1 else b
    )
    shape = y.shape[:-2] + y.shape[-2:-1] * (a.ndim > 1) + y.shape[-1:] * (b.ndim > 1)
    return y if shape == y.shape else y.reshape(shape)


@cached
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    expect_floats(x=x, weight=weight, bias=bias)
    if x.shape[-1:] != weight.shape[1:]:
        raise ArgumentError(f"expected {weight.shape[1]} features in the last axis, got shape {x.shape}")
    y = kernels.matmul(as_matrix(x), weight, transpose_b=True, bias=bias)
    return y._view(x.shape[:-1] + weight.shape[:1])


linear = Op(
    "linear",
    _linear,
    {
        "x": lambda dy, weight, x_shape: kernels.matmul(as_matrix(dy), weight)._view(x_shape),
        "weight": lambda dy, x: kernels.matmul(as_matrix(dy), as_matrix(x), transpose_a=True),
        "bias": lambda dy: as_matrix(dy).sum(0),
    },
    half_from=0,
    create_graph={"x": "linear", "weight": "linear", "bias": lambda dy: dy},  # which is summed to its shape
)


def _group_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, layout: str = "bgp") -> Tensor:
    expect_floats(x=x, weight=weight, bias=bias)
    return mul_tensor_batch(x, weight, layout, "gbp", format_out=layout, bias=bias)


group_linear = Op(
    "group_linear",
    _group_linear,
    {
        "x": lambda dy, weight, layout: mul_tensor_batch(
            dy, weight, layout, "gbp", None, layout, transpose_b=True
        ),
        "weight": lambda dy, x, layout: mul_tensor_batch(
            x, dy, layout, layout, None, "gbp", transpose_a=True
        ),
        "bias": lambda dy, layout: sum_on_tensor_group(dy, format_t=layout),
    },
    half_from=0,
    create_graph={"x": "linear", "weight": "linear", "bias": lambda dy, layout: dy.sum(layout.index("b"))},
)
