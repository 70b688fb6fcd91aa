"""Softmax along any axis."""

import math
from typing import Any

from ...opencl import Tensor, compute_dtype
from ...opencl.dispatch_cache import cached
from ...opencl.shapes import resolve_axis
from ..cores.map import Map
from ..cores.reduce import Reduction
from ..cores.rows import plan_chunks, suits_chunks
from ..launch import expect_floats, expect_shape, unrecorded
from ..pointwise.functions import float_function
from .reductions import reduced_shape, total

_FILE, _ROWS_FILE = "reducing/softmax.cl", "reducing/softmax_rows.cl"


def exp_sum(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The maximum along `axis`, and the sum of exp(x − maximum). The axis stays, with size 1."""
    shape, real = reduced_shape(x.shape, (axis,), keepdims=True), compute_dtype(x.dtype)
    peak, sums = x._new(shape, real), x._new(shape, real)
    Reduction(_FILE, "exp_sum", slots=2)((x,), (axis,), peak, sums, dtype=real)
    return peak, sums


def _by_rows(label: str, axis: int, *inputs: Tensor) -> Tensor | None:
    """The result in one launch, or None for the two cores, which take any axis and read lazy copies."""
    x, target = inputs[0], inputs[0].driver.runtime.target
    if not target.is_gpu or x.ndim == 0:
        return None
    axis = resolve_axis(axis, x.shape)
    count, length = math.prod(x.shape[:axis]), x.shape[axis]
    if not suits_chunks(target, count, length) or math.prod(x.shape[axis + 1 :]) != 1:
        return None
    if any(each._storage.lazy_copy for each in inputs):
        return None
    function = "softmax_rows" if len(inputs) == 1 else "softmax_rows_backward"
    options: dict[str, Any] = {"keeps_rows": True, "label": label, "LOGARITHM": label.startswith("log")}
    launch, y = plan_chunks(target, _ROWS_FILE, function, x.dtype, count, length, **options), x._new()
    launch(*inputs, y, writes=(y,))
    return y


@unrecorded
@cached
def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """exp(x), scaled to sum to 1 along `axis`."""
    expect_floats(x=x)
    if (y := _by_rows("softmax", axis, x)) is not None:
        return y
    y = x._new()
    Map(_FILE, "softmax")((x, *exp_sum(x, resolve_axis(axis, x.shape))), y)
    return y


@unrecorded
@cached
def softmax_backward(dy: Tensor, y: Tensor, axis: int = -1) -> Tensor:
    """The gradient of `softmax`, given its output."""
    expect_floats(dy=dy, y=y)
    expect_shape("dy", dy, y.shape)
    if (dx := _by_rows("softmax_backward", axis, dy, y)) is not None:
        return dx
    axes = (resolve_axis(axis, y.shape),)
    dot, dx = y._new(reduced_shape(y.shape, axes, keepdims=True), compute_dtype(y.dtype)), y._new()
    Reduction(_FILE, "products")((dy, y), axes, dot, dtype=y.dtype)
    Map(_FILE, "softmax_backward")((dy, y, dot), dx)
    return dx


@unrecorded
@cached
def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    """The logarithm of `softmax`."""
    expect_floats(x=x)
    if (y := _by_rows("log_softmax", axis, x)) is not None:
        return y
    peak, sums = exp_sum(x, resolve_axis(axis, x.shape))
    y = x._new()
    Map(_FILE, "log_softmax")((x, peak, float_function("log", sums)), y)
    return y


@unrecorded
@cached
def log_softmax_backward(dy: Tensor, y: Tensor, axis: int = -1) -> Tensor:
    """The gradient of `log_softmax`, given its output."""
    expect_floats(dy=dy, y=y)
    expect_shape("dy", dy, y.shape)
    if (dx := _by_rows("log_softmax_backward", axis, dy, y)) is not None:
        return dx
    dx = y._new()
    Map(_FILE, "log_softmax_backward")(
        (dy, y, total(dy, axis, keepdims=True, dtype=compute_dtype(y.dtype))), dx
    )
    return dx
