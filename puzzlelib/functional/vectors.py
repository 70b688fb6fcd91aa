"""Lengths of vectors, and the angles and distances between them. They compute in float32 at least."""

import math
from collections.abc import Sequence

from ..autograd.precision import at_least_float32, widened
from ..errors import ArgumentError
from ..kernels.launch import expect_floats
from ..opencl import DType, Tensor
from ..opencl.dtypes import result_dtype
from ..opencl.shapes import Axes, broadcast_shapes, resolve_axis
from ..ops import losses
from ..ops.movement.joining import tile
from ..ops.pointwise.arithmetic import maximum
from ..ops.statistics import norm
from .arguments import as_axis, as_type, refuse


def normalize(
    input: Tensor, p: float = 2.0, dim: int | Sequence[int] = 1, eps: float = 1e-12, out: None = None
) -> Tensor:
    """x / max(‖x‖, eps), with the p-norm along `dim`. `out` is refused."""
    refuse("use the result", out=out)
    expect_floats(x=input)
    input = widened(input)
    return as_type(_unit(at_least_float32(input), p, dim, eps), input.dtype)


def _unit(x: Tensor, p: float, axis: Axes, eps: float) -> Tensor:
    if not eps >= 0:
        raise ArgumentError(f"eps must be 0 or more, got {eps}")
    return x / maximum(norm(x, p, axis, keepdims=True), eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """x1 · x2 / (max(‖x1‖, eps) · max(‖x2‖, eps)) along `dim`. The two broadcast."""
    x1, x2, dtype = _promoted(x1, x2)
    shape = broadcast_shapes(x1.shape, x2.shape)
    axis = resolve_axis(as_axis(dim), shape) - len(shape)

    def unit(x: Tensor) -> Tensor:
        if x.ndim < -axis or x.shape[axis] != shape[axis]:  # each repeat counts
            x = tile(x, (shape[axis], *(1,) * (-axis - 1)))
        return _unit(at_least_float32(x), 2, axis, eps)

    return as_type((unit(x1) * unit(x2)).sum(axis), dtype)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of x1 − x2 + eps along the last axis, for a finite `p` above 0. The two broadcast."""
    if not 0 < p < math.inf:
        raise ArgumentError(f"p must be above 0 and finite, got {p}")
    x1, x2, dtype = _promoted(x1, x2)
    y = as_type(losses.pairwise_distance(as_type(x1, dtype), as_type(x2, dtype), p, eps, False), dtype)
    return y.reshape(*y.shape, 1) if keepdim else y


def _promoted(x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor, DType]:
    """With the type of their result."""
    expect_floats(x1=x1)
    expect_floats(x2=x2)
    x1, x2 = widened(x1), widened(x2)
    return x1, x2, result_dtype((x1.dtype, x2.dtype))
