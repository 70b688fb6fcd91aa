"""Operators that pick elements, and padding."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ...kernels.pointwise.ranges import arange
from ...opencl import INT64, Tensor
from ...opencl.shapes import resolve_axis
from ...ops.movement import gathering
from ...ops.movement.arranging import tril, triu
from ...ops.movement.copies import pad
from ...ops.movement.joining import stack
from ...ops.movement.sorting import nonzero, topk
from ...ops.public import where
from .node import Node, Run, Value, along, ints, number, operator, plain

_PadMode = Literal["constant", "reflect", "edge", "wrap"]


@plain("Slice", settings=(1, 2, 3, 4), also_on_host=True)
def slice_(x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Value:
    index, count = [slice(None)] * x.ndim, len(ints(starts))
    cuts = ints(axes) or range(count), ints(starts), ints(ends), ints(steps) or [1] * count
    for axis, start, end, step in zip(*cuts, strict=True):
        # Going backwards from before the start, Python takes nothing and ONNX the first element.
        index[resolve_axis(axis, x.shape)] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


@operator("Gather", also_on_host=True)
def gather(node: Node) -> Run:
    axis, known = node.get("axis", 0), node.known[1]
    one = None if known is None or known.ndim else int(known)
    return lambda x, indices: along(x, resolve_axis(axis, x.shape), indices if one is None else one)


@plain("GatherElements")
def gather_elements(x: Tensor, at: Tensor, axis: int = 0) -> Tensor:
    return gathering.gather(x, axis, where(at < 0, at + x.shape[axis], at))


@plain("GatherND")
def gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    batches = [
        arange(size, driver=x.driver).reshape(size, *(1,) * (indices.ndim - 2 - axis))
        for axis, size in enumerate(x.shape[:batch_dims])
    ]
    return x[(*batches, *(indices[..., axis] for axis in range(indices.shape[-1])))]


@plain("Trilu", settings=(1,))
def trilu(x: Tensor, k: Any = None, upper: int = 1) -> Tensor:
    return (triu if upper else tril)(x, number(k, 0))


@operator("TopK", settings=(1,))
def top_k(node: Node) -> Run:
    axis, largest, fixed = node.get("axis", -1), bool(node.get("largest", 1)), node.get("k")
    node.get("sorted")  # without it, any order will do
    node.dtypes = [node.inputs[0], INT64]
    return lambda x, k=fixed: topk(x, number(k), axis, largest)


@plain("NonZero", result=INT64)
def non_zero(x: Tensor) -> Tensor:
    return stack(nonzero(x)) if x.ndim else stack(nonzero(x.reshape(1)))[:0]


def padded(x: Tensor, pairs: Sequence[Sequence[int]], value: Any = 0) -> Tensor:
    """With a constant, before and after each of the last axes. A negative width crops."""
    pairs = [(0, 0)] * (x.ndim - len(pairs)) + [*pairs]
    for axis, pair in enumerate(pairs[:-3]):  # which the kernel does not reach
        if any(pair):
            x = pad(x.swapaxes(axis, -1), pair, "constant", value).swapaxes(axis, -1)
    widths = [width for pair in pairs[:-4:-1] for width in pair]
    return pad(x, widths, "constant", value) if any(widths) else x


@plain("Pad", settings=(1, 2, 3))
def read_pad(x: Tensor, pads: Any, value: Any = None, axes: Any = None, mode: _PadMode = "constant") -> Any:
    pairs = [[0, 0]] * x.ndim
    for axis, pair in zip(ints(axes) or range(x.ndim), np.reshape(ints(pads), (2, -1)).T, strict=True):
        pairs[resolve_axis(axis, x.shape)] = ints(pair)
    if mode == "constant":
        return padded(x, pairs, number(value, 0))
    for axis, (before, after) in enumerate(pairs):
        if before or after:
            kept = np.arange(max(-before, 0), x.shape[axis] - max(-after, 0))
            x = along(x, axis, np.pad(kept, (max(before, 0), max(after, 0)), mode))
    return x
