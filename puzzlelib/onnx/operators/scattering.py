"""Operators that give a copy with some elements replaced, or combined with others."""

import math
from collections.abc import Callable
from typing import Any

from ...errors import ArgumentError
from ...kernels.movement.indices import IndexRule
from ...opencl import INT32, INT64, Tensor, is_float
from ...opencl.dtypes import result_dtype
from ...opencl.shapes import resolve_axis
from ...ops.movement.gathering import ravel_indices
from ...ops.movement.scattering import scatter_elements, scatter_into_rows
from ...ops.pointwise.arithmetic import maximum
from .node import Node, Run, as_type, operator

_REDUCTIONS = {"none": None, "add": "sum", "mul": "prod", "max": "max", "min": "min", "mean": "mean"}


def _reduction_of(node: Node) -> str | None:
    reduce = _REDUCTIONS[node.get("reduction", "none", among=_REDUCTIONS)]
    node.is_composite = reduce in ("sum", "prod", "mean")
    return reduce


def _scattered(scatter: Callable[..., Tensor], x: Tensor, updates: Tensor, reduce: str | None) -> Any:
    if reduce == "mean" and not is_float(x.dtype):  # which ONNX rounds down
        sums, counts = (
            scatter(as_type(x, INT64), updates, "sum"),
            scatter(x._new(dtype=INT64).fill(1), 1, "sum"),
        )
        return as_type(sums // counts, x.dtype)
    # In a half net, the updates may be float32 and too large for x.
    return scatter(as_type(x, result_dtype([x.dtype, updates.dtype])), updates, reduce)


@operator("Scatter")
@operator("ScatterElements")
def along_an_axis(node: Node) -> Run:
    axis, reduce = node.get("axis", 0), _reduction_of(node)

    def run(x: Tensor, indices: Tensor, updates: Tensor) -> Any:
        own = resolve_axis(axis, x.shape)
        rule = IndexRule(x.shape[own], wraps=True)
        return _scattered(
            lambda x, src, how: scatter_elements(x, own, indices, rule, src, how, True), x, updates, reduce
        )

    return run


@operator("ScatterND")
def by_coordinates(node: Node) -> Run:
    reduce = _reduction_of(node)

    def run(x: Tensor, indices: Tensor, updates: Tensor) -> Any:
        axes = indices.shape[-1]
        if axes > x.ndim or updates.shape != indices.shape[:-1] + x.shape[axes:]:
            raise ArgumentError(
                f"indices of shape {indices.shape} and updates of shape {updates.shape} do not fit {x.shape}"
            )
        keys, width = _rows_at(indices, x), math.prod(x.shape[axes:])
        rows, updates = x.reshape(math.prod(x.shape[:axes]), width), updates.reshape(keys.size, width)
        y = _scattered(lambda x, src, how: scatter_into_rows(x, keys, src, how, True), rows, updates, reduce)
        return y.reshape(x.shape)

    return run


def _rows_at(indices: Tensor, x: Tensor) -> Tensor:
    """A vector of int32, with −1 for coordinates that are out of range."""
    count, axes = math.prod(indices.shape[:-1]), indices.shape[-1]
    if not axes:
        return indices._new((count,), INT32).fill(0)
    columns = [indices.reshape(count, axes)[:, axis] for axis in range(axes)]
    keys = ravel_indices(columns, [IndexRule(size, wraps=True) for size in x.shape[:axes]])
    return keys if axes == 1 else maximum(keys, -1)
