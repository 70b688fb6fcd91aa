"""Running sums, variances and norms."""

import functools
import math
from typing import Any

import numpy as np

from ...opencl import Tensor, compute_dtype
from ...opencl.shapes import resolve_axes
from ...ops import cumulative, statistics
from ..graph import Graph, integers
from .table import WRITERS, writes


@writes(cumulative.running_sum)
def running_sum(g: Graph, y: Tensor, x: Tensor, axis: int, reverse: bool) -> str:
    name = g.add("CumSum", g.cast(x, compute_dtype(y.dtype)), np.int64(axis), reverse=int(reverse))
    return g.narrowed(name, y.dtype)


def _reduced(g: Graph, kind: str, name: Any, axes: tuple[int, ...], keepdims: bool) -> str:
    return g.add(kind, name, integers(*axes), keepdims=int(keepdims)) if axes else g.name_of(name)


def _spread(root: bool, g: Graph, y: Tensor, x: Tensor, axis: Any, keepdims: bool, ddof: float) -> str:
    real, axes = compute_dtype(y.dtype), resolve_axes(axis, x.shape)
    values, count = g.cast(x, real), math.prod(x.shape[each] for each in axes)
    gaps = g.add("Sub", values, _reduced(g, "ReduceMean", values, axes, True))
    squares = _reduced(g, "ReduceSum", g.add("Mul", gaps, gaps), axes, keepdims)
    name = g.add("Div", squares, g.add("Relu", g.cast(count - ddof, real)))
    return g.narrowed(g.add("Sqrt", name) if root else name, y.dtype)


WRITERS[statistics.variance] = functools.partial(_spread, False)
WRITERS[statistics.deviation] = functools.partial(_spread, True)


@writes(statistics.p_norm)
def norm(g: Graph, y: Tensor, x: Tensor, axis: Any, keepdims: bool, p: float) -> str:
    real, axes = compute_dtype(y.dtype), resolve_axes(axis, x.shape)
    if axes and p in (1, 2):
        return g.narrowed(_reduced(g, f"ReduceL{int(p)}", g.cast(x, real), axes, keepdims), y.dtype)
    powers = g.add("Pow", g.add("Abs", g.cast(x, real)), g.cast(p, real))
    sums = _reduced(g, "ReduceSum", powers, axes, keepdims)
    return g.narrowed(g.add("Pow", sums, g.cast(1 / p, real)), y.dtype)
