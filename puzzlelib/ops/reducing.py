"""Sums, means, extremes and their places, and softmax."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import dispatch, kernels
from ..autograd.precision import at_least_float32
from ..kernels.movement.gather import gather_backward
from ..kernels.pointwise.elementwise import assign, elementwise
from ..kernels.reducing import reductions
from ..kernels.reducing.reductions import extreme, reduced_shape, truth
from ..kernels.reducing.top_k import top_k
from ..opencl import Array, Tensor
from ..opencl.dispatch_cache import cached
from ..opencl.dtypes import compute_dtype
from ..opencl.shapes import Axes, Shape, resolve_axes, resolve_axis
from .operands import as_tensor
from .record import Op


class ReductionOp(Op):
    """The record of a `launcher(x, axis, keepdims)`. x may be a View."""

    def __init__(
        self, name: str, launcher: Callable[..., Tensor], derivative: Any = None, **facts: Any
    ) -> None:
        settings = {"axis": None, "keepdims": False}
        super().__init__(name, lambda *args: launcher(*args), {"x": derivative}, settings=settings, **facts)
        self.call = lambda x, *settings: self.apply(as_tensor("x", x), *settings)


def _with_axes_kept(reduced: Tensor, shape: Shape, axis: Axes) -> Tensor:
    return reduced._view(reduced_shape(shape, resolve_axes(axis, shape), keepdims=True))


@cached
def _sum_backward(dy: Tensor, x_shape: Shape, axis: Axes) -> Tensor:
    dx = dy._new(x_shape)
    assign(dx, _with_axes_kept(dy, x_shape, axis))
    return dx


@cached
def _mean_backward(dy: Tensor, x_shape: Shape, axis: Axes) -> Tensor:
    count = math.prod(x_shape[each] for each in resolve_axes(axis, x_shape))
    return elementwise("divide", _with_axes_kept(dy, x_shape, axis), count, out=dy._new(x_shape))


def _extreme_backward(dy: Tensor, x: Tensor, y: Tensor, axis: Axes) -> Tensor:
    """Equal extremes share the gradient, as in torch.amax."""
    chosen = elementwise("is_extreme", x, _with_axes_kept(y, x.shape, axis))
    count = reductions.total(chosen, axis, keepdims=True, dtype=compute_dtype(chosen.dtype))
    return elementwise("extreme_backward", dy._view(count.shape), chosen, count, out=chosen)


def _recorded_extreme_backward(dy: Tensor, x: Tensor, y: Tensor, axis: Axes) -> Tensor:
    shares = _extreme_backward(dy._new().fill(1), x.detach(), y.detach(), axis)
    return dy.reshape(_with_axes_kept(y, x.shape, axis).shape) * shares


def _method(
    name: str, launcher: Callable[..., Tensor], derivative: Any, rule: str, onnx: Any, **facts: Any
) -> ReductionOp:
    return ReductionOp(name, launcher, derivative, dtype_rule=rule, onnx=onnx, method=True, **facts)


total = _method(
    "sum",
    reductions.total,
    _sum_backward,
    "promoted",
    "ReduceSum",
    widens=True,
    in_half="wide",
    create_graph="linear",
)
mean = _method("mean", reductions.mean, _mean_backward, "float", "ReduceMean", create_graph="linear")
amax = _method(
    "max",
    partial(extreme, "maximum"),
    _extreme_backward,
    "promoted",
    "ReduceMax",
    create_graph=_recorded_extreme_backward,
)
amin = _method(
    "min",
    partial(extreme, "minimum"),
    _extreme_backward,
    "promoted",
    "ReduceMin",
    create_graph=_recorded_extreme_backward,
)
any_of = _method("any", partial(truth, "any"), None, "bool", None)
all_of = _method("all", partial(truth, "all"), None, "bool", None)
argmax = _method("argmax", cached(kernels.argmax), None, "int64", "ArgMax")
argmin = _method("argmin", cached(kernels.argmin), None, "int64", "ArgMin")


@total.entry
def _(x: Array, axis: Axes = None, keepdims: bool = False) -> Any:
    return total.apply(as_tensor("x", x), axis, keepdims)


def _recorded_softmax_backward(dy: Tensor, y: Tensor, axis: int) -> Tensor:
    y = at_least_float32(y)
    return y * (dy - (dy * y).sum(axis, keepdims=True))


def _recorded_log_softmax_backward(dy: Tensor, y: Tensor, axis: int) -> Tensor:
    return dy - at_least_float32(y).exp() * at_least_float32(dy).sum(axis, keepdims=True)


softmax = Op(
    "softmax",
    dispatch.softmax,
    {"x": dispatch.softmax_backward},
    widens=True,
    create_graph=_recorded_softmax_backward,
    onnx="Softmax",
    onnx_attributes=["axis"],
)
log_softmax = Op(
    "log_softmax",
    kernels.log_softmax,
    {"x": kernels.log_softmax_backward},
    widens=True,
    create_graph=_recorded_log_softmax_backward,
    onnx="LogSoftmax",
    onnx_attributes=["axis"],
)


def _kmax_pool_backward(dy: Tensor, axis: int, places: Tensor, x_shape: Shape) -> Tensor:
    return gather_backward(dy, resolve_axis(axis, x_shape), places, x_shape[axis], distinct=True)


kmax_pool = Op(
    "kmax_pool", lambda x, k, axis: top_k(x, k, axis), {"x": _kmax_pool_backward}, extras=["places"]
)
