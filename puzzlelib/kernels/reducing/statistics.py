"""Variances, norms, products and log-sum-exp over any axes, each in one pass.

A forward pass returns its result, and then what its gradient needs, in the type of the arithmetic.
"""

import math
from typing import Any

from ...opencl import FLOAT32, INT64, DType, Shape, Tensor, compute_dtype, is_float
from ...opencl.dispatch_cache import cached
from ...opencl.lazy_copies import strided
from ...opencl.shapes import Axes, resolve_axes
from ...opencl.symbols import greatest
from ..cores.map import Map
from ..cores.reduce import Reduction
from ..launch.primitive import pack_number
from .moments import first_values
from .reductions import reduced_shape

_GRADIENTS, _NORMS = "pointwise/statistics.cl", "reducing/distance.cl"


def _outputs(
    x: Tensor, axes: Shape, keepdims: bool, extras: int, of_integers: DType = FLOAT32
) -> tuple[Tensor, ...]:
    """The result, and `extras` that broadcast to x."""
    y = x._new(reduced_shape(x.shape, axes, keepdims), x.dtype if is_float(x.dtype) else of_integers)
    kept = reduced_shape(x.shape, axes, keepdims=True)
    return y, *(x._new(kept, compute_dtype(y.dtype)) for _ in range(extras))


def _degrees(shape: Shape, axes: Shape, ddof: float) -> float:
    return greatest(math.prod(shape[axis] for axis in axes) - ddof, 0)


@cached
def spread(x: Tensor, axis: Axes, keepdims: bool, ddof: float, root: bool) -> tuple[Tensor, Tensor]:
    """The variance or its `root`, and the mean relative to the first value."""
    axes, values = resolve_axes(axis, x.shape), strided(x)
    y, mean = _outputs(x, axes, keepdims, 1)
    reduction = Reduction("reducing/moments.cl", "deviation" if root else "moments", slots=3)
    inputs = values, first_values(values, axes)
    reduction(inputs, axes, mean, y, dtype=y.dtype, number=_degrees(x.shape, axes, ddof))
    return y, mean


@cached
def spread_backward(
    dy: Tensor, x: Tensor, mean: Tensor, axis: Axes, ddof: float, deviation: Tensor | None = None
) -> Tensor:
    """The gradient of the variance, or of the standard `deviation` if that is given."""
    axes, values, dx = resolve_axes(axis, x.shape), strided(x), x._new()
    divisor = 0.5 if deviation is None else deviation._view(mean.shape)
    operands = dy._view(mean.shape), values, first_values(values, axes), mean, divisor
    Map(_GRADIENTS, "spread_backward")((*operands, _degrees(x.shape, axes, ddof)), dx)
    return dx


@cached
def norm(x: Tensor, axis: Axes, keepdims: bool, p: float) -> Tensor:
    """The distance from 0, for a p that is finite and not 0."""
    axes = resolve_axes(axis, x.shape)
    (y,) = _outputs(x, axes, keepdims, 0)
    numbers = [pack_number(each, compute_dtype(y.dtype)) for each in (0, 0, p)]
    Reduction(_NORMS, "gap_norm")((x, *numbers), axes, y, dtype=y.dtype, number=p)
    return y


@cached
def norm_backward(dy: Tensor, x: Tensor, y: Tensor, axis: Axes, p: float) -> Tensor:
    kept, dx = reduced_shape(x.shape, resolve_axes(axis, x.shape), keepdims=True), x._new()
    Map(_NORMS, "distance_backward")((dy._view(kept), y._view(kept), x, 0, 0, p, p), dx)
    return dx


@cached
def product(x: Tensor, axis: Axes, keepdims: bool) -> Any:
    """For floats, with the `rest` and the `least` of product.cl. Integers and bool multiply to int64."""
    axes = resolve_axes(axis, x.shape)
    outputs = _outputs(x, axes, keepdims, 2 * is_float(x.dtype), INT64)
    Reduction("reducing/product.cl", "product", len(outputs))((x,), axes, *outputs, dtype=outputs[0].dtype)
    return outputs


@cached
def product_backward(dy: Tensor, x: Tensor, rest: Tensor, least: Tensor) -> Tensor:
    Map(_GRADIENTS, "product_backward")((dy._view(rest.shape), x, rest, least), dx := x._new())
    return dx


@cached
def log_sum_exp(x: Tensor, axis: Axes, keepdims: bool) -> Any:
    """With the maximum and the sum of exp(x − maximum). A gradient from the rounded result would err more."""
    axes = resolve_axes(axis, x.shape)
    outputs = _outputs(x, axes, keepdims, 2)
    Reduction("reducing/softmax.cl", "log_sum_exp", slots=3)((x,), axes, *outputs, dtype=outputs[0].dtype)
    return outputs


@cached
def log_sum_exp_backward(dy: Tensor, x: Tensor, peak: Tensor, sums: Tensor) -> Tensor:
    Map(_GRADIENTS, "log_sum_exp_backward")((dy._view(peak.shape), x, peak, sums), dx := x._new())
    return dx
