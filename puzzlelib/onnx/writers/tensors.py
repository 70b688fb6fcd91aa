"""Tensor operations, activations, and the layers that are products or look-ups."""

import functools
import math
from typing import Any

import numpy as np

from ...autograd import arithmetic, copies, functions, gathering, indexing, joining, reductions
from ...kernels.movement.axes import axis_order
from ...kernels.movement.indices import IndexRule
from ...modules.activation import Rectify, RectifyWithSlopes
from ...modules.branching import JoinCentred
from ...modules.dropout import Penalize
from ...modules.embedding import Embed
from ...modules.group_linear import GroupAffine
from ...modules.linear import Affine
from ...modules.padding import Pad
from ...modules.softmax import ToLogShares, ToShares
from ...opencl import Tensor
from ...opencl.dtypes import FLOAT16, FLOAT32, INT64, result_dtype
from ...opencl.shapes import pad_shape, resolve_axes
from ..graph import Graph, integers
from ..operators.elementwise import BuiltIn
from .table import WRITERS, writes

_FOREVER = 2**63 - 1


def _with_result_type(kind: str, g: Graph, y: Tensor, *operands: Any) -> str:
    # A number need not fit half.
    if y.dtype == FLOAT16 and not all(isinstance(each, Tensor) for each in operands):
        return g.narrowed(g.add(kind, *(g.cast(each, FLOAT32) for each in operands)), y.dtype)
    return g.add(kind, *(g.cast(each, y.dtype) for each in operands))


def _comparison(kind: str, g: Graph, y: Tensor, *operands: Any) -> str:
    tensors = [each.dtype for each in operands if isinstance(each, Tensor)]
    dtype = result_dtype(tensors, [each for each in operands if not isinstance(each, Tensor)])
    return g.add(kind, *(g.cast(each, dtype) for each in operands))


_AS_THEY_ARE: dict[Any, str] = {
    **{
        arithmetic.Add: "Add",
        arithmetic.Subtract: "Sub",
        arithmetic.Multiply: "Mul",
        arithmetic.Divide: "Div",
    },
    **{arithmetic.Power: "Pow", arithmetic.Negative: "Neg", arithmetic.Absolute: "Abs"},
    **{arithmetic.MatMul: "MatMul", functions.Maximum: "Max", functions.Minimum: "Min", Rectify: "Relu"},
    **{"and": "And", "or": "Or", "xor": "Xor", "not": "Not"},
}
WRITERS |= {key: functools.partial(_with_result_type, kind) for key, kind in _AS_THEY_ARE.items()}
_COMPARISONS = {"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal"}
WRITERS |= {key: functools.partial(_comparison, kind) for key, kind in _COMPARISONS.items()}
WRITERS["not_equal"] = lambda g, y, a, b: g.add("Not", _comparison("Equal", g, y, a, b))
WRITERS["argmax"] = lambda *arguments: _place("ArgMax", *arguments)
WRITERS["argmin"] = lambda *arguments: _place("ArgMin", *arguments)
WRITERS[functions.Where] = lambda g, y, condition, a, b: g.add(
    "Where", condition, g.cast(a, y.dtype), g.cast(b, y.dtype)
)
WRITERS[BuiltIn] = lambda g, y, x, kind: g.add(kind, x)
WRITERS[copies.Reshape] = lambda g, y, x, shape: g.reshape(x, *y.shape)
WRITERS[copies.Transpose] = lambda g, y, x, axes: g.add("Transpose", x, perm=axis_order(x, axes))
WRITERS[copies.AsType] = lambda g, y, x, dtype: g.add("Cast", x, to=y.dtype)
WRITERS[joining.Cat] = lambda g, y, axis, *parts: g.add(
    "Concat", *(g.cast(x, y.dtype) for x in parts), axis=axis
)
WRITERS[joining.SplitBySizes] = lambda g, ys, x, sizes, axis: g.add_several(
    len(ys), "Split", x, integers(*sizes), axis=axis
)
WRITERS[reductions.Sum] = lambda *arguments: _reduce("ReduceSum", *arguments)
WRITERS[reductions.Mean] = lambda *arguments: _reduce("ReduceMean", *arguments)
WRITERS[reductions.Extreme] = lambda *arguments: _reduce(
    f"Reduce{arguments[-1][:3].title()}", *arguments[:-1]
)
WRITERS[gathering.Gather] = lambda g, y, x, axis, at: g.add("GatherElements", x, g.cast(at, INT64), axis=axis)
WRITERS[gathering.Take] = lambda g, y, x, axis, at, rule: g.add("Gather", x, g.cast(at, INT64), axis=axis)
WRITERS[Embed] = lambda g, y, weight, at, padding_idx: g.add("Gather", weight, g.cast(at, INT64))
WRITERS[ToShares] = lambda g, y, x, axis: g.add("Softmax", x, axis=axis)
WRITERS[ToLogShares] = lambda g, y, x, axis: g.add("LogSoftmax", x, axis=axis)
WRITERS[Penalize] = lambda g, y, x, *settings: g.name_of(x)


def _reduce(kind: str, g: Graph, y: Tensor, x: Tensor, axis: Any, keepdims: bool) -> str:
    axes = resolve_axes(axis, x.shape)
    x_as_y = g.cast(x, y.dtype)
    return g.add(kind, x_as_y, integers(*axes), keepdims=int(keepdims)) if axes else g.name_of(x_as_y)


def _place(kind: str, g: Graph, y: Tensor, x: Tensor, axis: int | None, keepdims: bool) -> str:
    if axis is None:
        return g.reshape(g.add(kind, g.reshape(x, -1)), *y.shape)
    return g.add(kind, x, axis=axis, keepdims=int(keepdims))


@writes(functions.Unary)
def unary(g: Graph, y: Tensor, operand: Tensor, name: str, *settings: float) -> str:
    x = g.name_of(g.cast(operand, y.dtype))

    def apply(kind: str, *inputs: Any) -> str:
        return g.add(kind, *(each if isinstance(each, str) else np.array(each, y.dtype) for each in inputs))

    if name in ("gelu", "tanh_gelu"):
        if name == "gelu":
            bend = apply("Erf", apply("Mul", x, math.sqrt(0.5)))
        else:
            cubic = apply("Add", x, apply("Mul", apply("Mul", x, apply("Mul", x, x)), 0.044715))
            bend = apply("Tanh", apply("Mul", cubic, math.sqrt(2 / math.pi)))
        return apply("Mul", apply("Mul", x, 0.5), apply("Add", bend, 1))
    if name == "softplus":
        scaled = apply("Mul", x, settings[0])
        return apply(
            "Where",
            apply("Greater", scaled, settings[1]),
            x,
            apply("Div", apply("Softplus", scaled), settings[0]),
        )
    if name in ("leaky_relu", "elu"):
        return g.add(name.title().replace("_", ""), x, alpha=settings[0])
    if name == "silu":
        return apply("Mul", x, apply("Sigmoid", x))
    if name == "rsqrt":
        return apply("Reciprocal", apply("Sqrt", x))
    return apply("Clip" if name == "hardtanh" else name.title(), x, *settings)


@writes("combine")
def combined_indices(g: Graph, y: Tensor, arrays: list[Tensor], rules: list[IndexRule]) -> str:
    flat: Any = np.int64(0)
    for array, rule in zip(arrays, rules, strict=True):
        size = np.int64(rule.size)
        at = g.name_of(g.cast(array, INT64))
        at = g.add("Where", g.add("Less", at, np.int64(0)), g.add("Add", at, size), at)
        flat = g.add("Add", g.add("Mul", flat, size), at)
    return g.add("Cast", flat, to=y.dtype)


@writes(RectifyWithSlopes)
def prelu(g: Graph, y: Tensor, x: Tensor, slopes: Tensor) -> str:
    return g.add("PRelu", x, g.reshape(slopes, slopes.size, *(1,) * (x.ndim - 2)))


@writes(joining.Tile)
def tile(g: Graph, y: Tensor, x: Tensor, repeats: Any) -> str:
    source = x if x.ndim == y.ndim else g.reshape(x, *pad_shape(x.shape, y.ndim))
    return g.add("Tile", source, integers(*pad_shape(repeats, y.ndim)))


@writes(indexing.Index)
def index(g: Graph, y: Tensor, x: Tensor, key: Any) -> str:
    """The slices as they were written, so that one to the end stays so for any batch."""
    cuts = []
    for axis, entry in enumerate(each for each in indexing.entries_of(x, key) if each is not None):
        cut = entry if isinstance(entry, slice) else slice(entry, entry + 1 or None)
        step = int(cut.step or 1)
        start, end = (0, _FOREVER) if step > 0 else (-1, -_FOREVER)
        if cut != slice(None):
            cuts.append(
                (start if cut.start is None else cut.start, end if cut.stop is None else cut.stop, axis, step)
            )
    name = (
        g.add("Slice", x, *(integers(*column) for column in zip(*cuts, strict=True)))
        if cuts
        else g.name_of(x)
    )
    return (
        name
        if all(isinstance(each, slice) for each in indexing.entries_of(x, key))
        else g.reshape(name, *y.shape)
    )


@writes(Affine)
def affine(g: Graph, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None) -> str:
    if x.ndim == 2:
        return g.add("Gemm", x, weight, bias, transB=1)
    return g.reshape(g.add("Gemm", g.reshape(x, -1, x.shape[-1]), weight, bias, transB=1), *y.shape)


@writes(GroupAffine)
def group_affine(g: Graph, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, layout: str) -> str:
    def swapped(value: Any) -> Any:
        return g.add("Transpose", value, perm=(1, 0, 2)) if layout == "bgp" else value

    name = g.add("MatMul", swapped(x), weight)
    return str(swapped(name if bias is None else g.add("Add", name, g.reshape(bias, len(bias), 1, -1))))


@writes(Pad)
def pad(g: Graph, y: Tensor, x: Tensor, padding: Any, mode: str, value: float = 0) -> str:
    befores, afters = ([*[0] * (x.ndim - len(padding) // 2), *padding[side::2][::-1]] for side in (0, 1))
    mode, filling = {"replicate": "edge", "circular": "wrap"}.get(mode, mode), g.cast(value or None, x.dtype)
    widths = integers(*befores, *afters)
    if mode == "constant" or widths.min() >= 0:
        return g.add("Pad", x, widths, filling, mode=mode)
    # The layer's border may repeat what it crops, and Pad would crop first.
    return g.add("Pad", g.add("Pad", x, widths.clip(min=0), mode=mode), widths.clip(max=0))


@writes(JoinCentred)
def depth_concat(g: Graph, y: Tensor, *parts: Tensor) -> str:
    centred: list[Any] = []
    for x in parts:
        gaps = np.subtract(y.shape[2:], x.shape[2:])
        centred.append(
            g.add("Pad", x, integers(0, 0, *gaps // 2, 0, 0, *(gaps - gaps // 2))) if gaps.any() else x
        )
    return g.add("Concat", *centred, axis=1)
