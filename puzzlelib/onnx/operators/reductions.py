"""Reductions, running ones, the places of extremes, and softmax."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...kernels.pointwise.ranges import one_hot
from ...opencl import BOOL, INT64, Tensor, is_float
from ...opencl.shapes import resolve_axis
from ...ops.cumulative import cumprod, running_sum
from ...ops.movement.arranging import flip
from ...ops.movement.joining import cat
from ...ops.reducing import log_softmax, softmax
from ...ops.statistics import norm
from .declared import DECLARED
from .node import Node, Run, Value, along, as_type, ints, number, operator, plain
from .shapes import as_matrix


def _extreme(name: str) -> Run:
    def run(x: Value, axes: Any, keepdims: bool) -> Value:
        if x.dtype == BOOL:
            return (x.any if name == "max" else x.all)(axes, keepdims=keepdims)
        if x.size:
            return getattr(x, name)(axes, keepdims=keepdims)
        lowest, highest = (
            (-math.inf, math.inf) if is_float(x.dtype) else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        )
        return x.sum(axes, keepdims=keepdims) + (lowest if name == "max" else highest)

    return run


_ANY_TYPE: dict[str, Run] = {
    "Sum": lambda x, axes, keepdims: x.sum(axes, keepdims=keepdims),
    "Max": _extreme("max"),
    "Min": _extreme("min"),
    "L1": lambda x, axes, keepdims: abs(x).sum(axes, keepdims=keepdims),
    "SumSquare": lambda x, axes, keepdims: (x * x).sum(axes, keepdims=keepdims),
    "Prod": lambda x, axes, keepdims: x.prod(axes, keepdims=keepdims),
}
_FLOATS: dict[str, Run] = {
    "L2": lambda x, *how: norm(x, 2, *how),
    "LogSum": lambda x, *how: x.sum(*how).log(),
}
_FLOATS |= {
    kind.removeprefix("Reduce"): op
    for kind, op in DECLARED.items()
    if kind.startswith("Reduce") and kind.removeprefix("Reduce") not in _ANY_TYPE
}


def _reduction(function: Run) -> Run:
    def run(x: Value, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
        y = function(x, tuple(ints(axes)) or (() if noop_with_empty_axes else None), bool(keepdims))
        return as_type(y, x.dtype)

    return run


for _kind, _function in _ANY_TYPE.items():
    plain(f"Reduce{_kind}", settings=(1,), also_on_host=True)(_reduction(_function))
for _kind, _function in _FLOATS.items():
    plain(f"Reduce{_kind}", settings=(1,), floats=True)(_reduction(_function))


def _running(scan: Run, identity: int) -> Run:
    def run(x: Tensor, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
        axis = resolve_axis(number(axis), x.shape)
        if exclusive and x.size:
            first = x._new((*x.shape[:axis], 1, *x.shape[axis + 1 :])).fill(identity)
            rest = along(x, axis, slice(1, None) if reverse else slice(-1))
            x = cat([rest, first] if reverse else [first, rest], axis)
        return as_type(scan(x, axis, bool(reverse)), x.dtype)

    return run


def _running_product(x: Tensor, axis: int, reverse: bool) -> Tensor:
    return flip(cumprod(flip(x, axis), axis), axis) if reverse else cumprod(x, axis)


plain("CumSum", settings=(1,))(_running(running_sum, 0))
plain("CumProd", settings=(1,))(_running(_running_product, 1))


def _place_of(name: str) -> Run:
    def run(x: Tensor, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        if not select_last_index:
            return getattr(x, name)(axis, bool(keepdims))
        mirrored = along(x.detach(), resolve_axis(axis, x.shape), slice(None, None, -1))
        return x.shape[axis] - 1 - getattr(mirrored, name)(axis, bool(keepdims))

    return run


def _along_axis(function: Run) -> Callable[[Node], Run]:
    def build(node: Node) -> Run:
        if node.opset >= 13:
            axis = node.get("axis", -1)
            return lambda x: function(x, axis)
        first = node.get("axis", 1)  # of all the axes that it works on together
        return lambda x: function(as_matrix(x, first), 1).reshape(x.shape)

    return build


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return one_hot(x.argmax(axis), x.shape[axis], axis=resolve_axis(axis, x.shape), dtype=x.dtype)


plain("ArgMax", result=INT64)(_place_of("argmax"))
plain("ArgMin", result=INT64)(_place_of("argmin"))
operator("Softmax")(_along_axis(softmax))
operator("LogSoftmax")(_along_axis(log_softmax))
operator("Hardmax")(_along_axis(_hardmax))
