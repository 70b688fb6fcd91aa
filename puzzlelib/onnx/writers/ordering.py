"""Sorts, searches and scatters."""

from typing import Any

import numpy as np

from ...kernels.cores.segments import identity_of
from ...opencl import BOOL, INT64, Tensor
from ...ops.movement import scattering, sorting
from ..graph import Graph, integers
from .declared import usual_type
from .table import writes

_REDUCTIONS = {None: "none", "sum": "add", "mean": "add", "prod": "mul", "max": "max", "min": "min"}


@writes(sorting.ordered)
def ordered(g: Graph, ys: tuple[Tensor, ...], x: Tensor, axis: int, count: int, descending: bool) -> Any:
    real = usual_type(x.dtype)
    values, indices = g.add_several(
        2, "TopK", g.cast(x, real), integers(count), axis=axis, largest=int(descending)
    )
    return g.narrowed(values, x.dtype, real), indices


@writes(sorting.flat_nonzero)
def flat_nonzero(g: Graph, y: Tensor, x: Tensor) -> str:
    return g.add("Gather", g.add("NonZero", g.reshape(g.cast(x, BOOL), -1)), np.int64(0))


@writes(sorting.coordinates)
def nonzero(g: Graph, ys: tuple[Tensor, ...], x: Tensor) -> list[str]:
    rows = g.add("NonZero", g.cast(x, BOOL))
    return [g.add("Gather", rows, np.int64(axis)) for axis in range(x.ndim)]


@writes(sorting.distinct)
def unique(g: Graph, ys: tuple[Tensor, ...], x: Tensor, with_inverse: bool, with_counts: bool) -> list[str]:
    real = usual_type(x.dtype)
    values, _, inverse, counts = g.add_several(4, "Unique", g.cast(x, real))
    shaped = g.add("Reshape", inverse, g.add("Shape", x))
    return [g.narrowed(values, x.dtype, real), *[shaped] * with_inverse, *[counts] * with_counts]


@writes(scattering.whole_scatter)
def scatter(
    g: Graph,
    y: Tensor,
    x: Tensor,
    axis: int,
    at: Tensor,
    rule: Any,
    src: Any,
    reduce: Any,
    include_self: bool,
) -> str:
    real, indices = usual_type(x.dtype), g.name_of(g.cast(at, INT64))
    shape = g.add("Shape", indices)

    def filled(number: Any, shape: str) -> str:
        return g.add("Expand", g.cast(number, real), shape)

    def scattered(into: Any, values: Any, how: str | None) -> str:
        return g.add("ScatterElements", into, indices, values, axis=axis, reduction=_REDUCTIONS[how])

    if isinstance(src, Tensor):  # it may be larger than the indices
        values = g.add("Slice", g.cast(src, real), integers(*[0] * x.ndim), shape)
    else:
        values = filled(src, shape)
    name = g.cast(x, real)
    if reduce and not include_self:
        name = scattered(name, filled(identity_of("sum" if reduce == "mean" else reduce, real), shape), None)
    name = scattered(name, values, reduce)
    if reduce == "mean":
        counts = scattered(filled(int(include_self), g.add("Shape", x)), filled(1, shape), "sum")
        name = g.add("Div", name, g.add("Max", counts, g.cast(1, real)))
    return g.narrowed(name, y.dtype, real)
