"""The Tensor operations, activations, products and look-ups that are not just one operator."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...kernels.movement.axes import axis_order
from ...kernels.movement.indices import IndexRule
from ...opencl import BOOL, FLOAT32, FLOAT64, INT32, INT64, Tensor
from ...opencl.shapes import pad_shape, resolve_axes
from ...ops import reducing
from ...ops.gemm import group_linear, linear
from ...ops.movement import copies, gathering, indexing, joining
from ...ops.movement.copies import pad
from ...ops.movement.embedding import embedding
from ...ops.movement.joining import depth_concat
from ...ops.pointwise import arithmetic, comparisons, functions, regularizers
from ...ops.pointwise.functions import prelu
from ...ops.record import Op
from ..graph import Graph, integers
from .declared import write_as
from .table import WRITERS, writes

FOREVER = 2**63 - 1

WRITERS |= {
    comparisons.not_equal: lambda g, y, a, b: g.add("Not", write_as("Equal", g, y, a, b)),
    arithmetic.where: lambda g, y, condition, a, b, dtype: g.add(
        "Where", condition, g.cast(a, y.dtype), g.cast(b, y.dtype)
    ),
    copies.reshape: lambda g, y, x, shape: g.reshape(x, *y.shape),
    copies.transpose: lambda g, y, x, axes: g.add("Transpose", x, perm=axis_order(x, axes)),
    copies.astype: lambda g, y, x, dtype: g.add("Cast", x, to=y.dtype),
    joining.concat: lambda g, y, axis, *xs: g.add("Concat", *(g.cast(x, y.dtype) for x in xs), axis=axis),
    joining.split_with_sizes: lambda g, ys, x, sizes, axis: g.add_several(
        len(ys), "Split", x, integers(*sizes), axis=axis
    ),
    gathering.gather_elements: lambda g, y, x, axis, at: g.add(
        "GatherElements", x, g.cast(at, INT64), axis=axis
    ),
    gathering.take: lambda g, y, x, axis, at, rule: g.add("Gather", x, g.cast(at, INT64), axis=axis),
    embedding: lambda g, y, weight, at, padding_idx: g.add("Gather", weight, g.cast(at, INT64)),
    regularizers.penalty: lambda g, y, x, *settings: g.name_of(x),
}


@writes(comparisons.isfinite)
def isfinite(g: Graph, y: Tensor, x: Tensor) -> str:
    real = FLOAT64 if x.dtype == FLOAT64 else FLOAT32
    return g.add("Less", g.add("Abs", g.cast(x, real)), g.cast(math.inf, real))


def _truth(kind: str, g: Graph, y: Tensor, x: Tensor, axis: Any, keepdims: bool) -> str:
    name = g.name_of(g.cast(x, BOOL))
    if axes := resolve_axes(axis, x.shape):
        flags = g.add(kind, g.add("Cast", name, to=INT32), integers(*axes), keepdims=int(keepdims))
        return g.add("Greater", flags, np.int32(0))
    return name


WRITERS[reducing.any_of] = functools.partial(_truth, "ReduceMax")
WRITERS[reducing.all_of] = functools.partial(_truth, "ReduceMin")


def formula_of(op: Op) -> Callable[[Callable[..., str]], Any]:
    """For a `formula(node, x, *settings)`, in which `node(kind, *inputs)` takes names and numbers."""

    def write(formula: Callable[..., str], g: Graph, y: Tensor, x: Tensor, *settings: float) -> str:
        def node(kind: str, *inputs: Any) -> str:
            return g.add(kind, *(each if isinstance(each, str) else g.cast(each, y.dtype) for each in inputs))

        return formula(node, g.name_of(g.cast(x, y.dtype)), *settings)

    return lambda formula: writes(op)(functools.partial(write, formula))


formula_of(functions.rsqrt)(lambda node, x: node("Reciprocal", node("Sqrt", x)))
formula_of(functions.silu)(lambda node, x: node("Mul", x, node("Sigmoid", x)))
formula_of(functions.hardtanh)(lambda node, x, *limits: node("Clip", x, *limits))


@formula_of(functions.gelu)
def gelu(node: Any, x: str) -> Any:
    return node("Mul", node("Mul", x, 0.5), node("Add", node("Erf", node("Mul", x, math.sqrt(0.5))), 1))


@formula_of(functions.tanh_gelu)
def tanh_gelu(node: Any, x: str) -> Any:
    cubic = node("Add", x, node("Mul", node("Mul", x, node("Mul", x, x)), 0.044715))
    bend = node("Tanh", node("Mul", cubic, math.sqrt(2 / math.pi)))
    return node("Mul", node("Mul", x, 0.5), node("Add", bend, 1))


@formula_of(functions.softplus)
def softplus(node: Any, x: str, beta: float, threshold: float) -> Any:
    scaled = node("Mul", x, beta)
    return node("Where", node("Greater", scaled, threshold), x, node("Div", node("Softplus", scaled), beta))


@writes(gathering.ravel_indices)
def ravel_indices(g: Graph, y: Tensor, arrays: list[Tensor], rules: list[IndexRule]) -> str:
    flat: Any = np.int64(0)
    for array, rule in zip(arrays, rules, strict=True):
        size = np.int64(rule.size)
        at = g.name_of(g.cast(array, INT64))
        at = g.add("Where", g.add("Less", at, np.int64(0)), g.add("Add", at, size), at)
        flat = g.add("Add", g.add("Mul", flat, size), at)
    return g.add("Cast", flat, to=y.dtype)


@writes(prelu)
def write_prelu(g: Graph, y: Tensor, x: Tensor, slopes: Tensor) -> str:
    return g.add("PRelu", x, g.reshape(slopes, slopes.size, *(1,) * (x.ndim - 2)))


@writes(joining.tiling)
def tile(g: Graph, y: Tensor, x: Tensor, repeats: Any) -> str:
    source = x if x.ndim == y.ndim else g.reshape(x, *pad_shape(x.shape, y.ndim))
    return g.add("Tile", source, integers(*pad_shape(repeats, y.ndim)))


@writes(indexing.sliced)
def index(g: Graph, y: Tensor, x: Tensor, key: Any) -> str:
    """The slices as they were written, so that one to the end stays so for any batch."""
    cuts, entries = [], indexing.entries_of(x, key)
    for axis, entry in enumerate(each for each in entries if each is not None):
        cut = entry if isinstance(entry, slice) else slice(entry, entry + 1 or None)
        step = int(cut.step or 1)
        start, end = (0, FOREVER) if step > 0 else (-1, -FOREVER)
        if cut != slice(None):
            cuts.append(
                (start if cut.start is None else cut.start, end if cut.stop is None else cut.stop, axis, step)
            )
    columns = (integers(*column) for column in zip(*cuts, strict=True))
    name = g.add("Slice", x, *columns) if cuts else g.name_of(x)
    return name if all(isinstance(each, slice) for each in entries) else g.reshape(name, *y.shape)


@writes(linear)
def write_linear(g: Graph, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None) -> str:
    if x.ndim == 2:
        return g.add("Gemm", x, weight, bias, transB=1)
    return g.reshape(g.add("Gemm", g.reshape(x, -1, x.shape[-1]), weight, bias, transB=1), *y.shape)


@writes(group_linear)
def write_group_linear(
    g: Graph, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, layout: str
) -> str:
    def swapped(value: Any) -> Any:
        return g.add("Transpose", value, perm=(1, 0, 2)) if layout == "bgp" else value

    name = g.add("MatMul", swapped(x), weight)
    return str(swapped(name if bias is None else g.add("Add", name, g.reshape(bias, len(bias), 1, -1))))


@writes(pad)
def write_pad(g: Graph, y: Tensor, x: Tensor, padding: Any, mode: str, value: float = 0) -> str:
    befores, afters = ([*[0] * (x.ndim - len(padding) // 2), *padding[side::2][::-1]] for side in (0, 1))
    mode, filling = {"replicate": "edge", "circular": "wrap"}.get(mode, mode), g.cast(value or None, x.dtype)
    widths = integers(*befores, *afters)
    if mode == "constant" or widths.min() >= 0:
        return g.add("Pad", x, widths, filling, mode=mode)
    # The layer's border may repeat what it crops, and Pad would crop first.
    return g.add("Pad", g.add("Pad", x, widths.clip(min=0), mode=mode), widths.clip(max=0))


@writes(depth_concat)
def write_depth_concat(g: Graph, y: Tensor, *parts: Tensor) -> str:
    centred: list[Any] = []
    for x in parts:
        gaps = np.subtract(y.shape[2:], x.shape[2:])
        centred.append(
            g.add("Pad", x, integers(0, 0, *gaps // 2, 0, 0, *(gaps - gaps // 2))) if gaps.any() else x
        )
    return g.add("Concat", *centred, axis=1)
