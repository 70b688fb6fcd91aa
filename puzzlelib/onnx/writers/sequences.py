"""Recurrent layers and attention."""

from typing import Any

import numpy as np

from ...opencl import BOOL, INT32, Tensor, compute_dtype
from ...ops import attention as ops
from ...ops.attention import Heads
from ...ops.recurrent import rnn
from ..graph import Graph, integers
from ..operators.recurrent import GATE_ORDERS
from .table import writes


@writes(rnn)
def recurrent(
    g: Graph, results: Any, options: dict[str, Any], x: Any, h0: Any, c0: Any, *weights: Any
) -> list[str]:
    mode, sides, lengths = options["mode"], 1 + options["bidirectional"], options["lengths"]
    kind = "RNN" if mode in ("tanh", "relu") else mode.upper()
    (steps, batch, _), hidden = x.shape, weights[1].shape[1]
    order = np.argsort(GATE_ORDERS[kind])
    attributes = {"hidden_size": hidden, "direction": ("forward", "bidirectional")[sides - 1]}
    if kind != "LSTM":
        attributes |= {"linear_before_reset": 1} if kind == "GRU" else {"activations": [mode.title()] * sides}

    def gates_of(weight: Tensor | None) -> Any:
        values = np.zeros(len(order) * hidden, results[0].dtype) if weight is None else g.values_of(weight)
        return np.concatenate([np.split(values, len(order))[gate] for gate in order])

    finals = []
    for first in range(0, len(weights) // 4, sides):
        w, r, w_bias, r_bias = (
            np.stack([gates_of(each) for each in weights[4 * first + part : 4 * (first + sides) : 4]])
            for part in range(4)
        )
        own = integers(first), integers(first + sides), integers(0)
        initial = [None if state is None else g.add("Slice", state, *own) for state in (h0, c0)]
        inputs = x, w, r, np.hstack([w_bias, r_bias]), g.cast(lengths, INT32), *initial
        y, *final = g.add_several(2 + (kind == "LSTM"), kind, *inputs, **attributes)
        x = g.reshape(g.add("Transpose", y, perm=(0, 2, 1, 3)), steps, batch, sides * hidden)
        finals.append(final)
    return [x, *(g.add("Concat", *states, axis=0) for states in zip(*finals, strict=True))]


@writes(ops.in_projection)
def in_projection(g: Graph, results: Any, rows: list[slice], bias: Any, *tensors: Tensor) -> list[str]:
    def cut(x: Tensor | None, own: slice) -> str | None:
        return None if x is None else g.add("Slice", x, integers(own.start), integers(own.stop), integers(0))

    names, weights = [], tensors[len(rows) :]
    for index, (y, x, own) in enumerate(zip(results, tensors, rows, strict=False)):
        weight = weights[index] if len(weights) > 1 else cut(weights[0], own)
        product = g.add("Gemm", g.reshape(x, -1, x.shape[-1]), weight, cut(bias, own), transB=1)
        names.append(g.reshape(product, *y.shape))
    return names


@writes(ops.attention_scores)
def head_scores(g: Graph, y: Tensor, query: Tensor, key: Tensor) -> str:
    scaled = g.add("Mul", query, g.cast(query.shape[2] ** -0.5, y.dtype))  # or the sums may not fit half
    return g.add(
        "MatMul", g.add("Transpose", scaled, perm=(1, 0, 2)), g.add("Transpose", key, perm=(1, 2, 0))
    )


@writes(ops.weighted_values)
def weighted_values(g: Graph, y: Tensor, weights: Tensor, value: Tensor) -> str:
    by_heads = g.add("MatMul", weights, g.add("Transpose", value, perm=(1, 0, 2)))
    return g.add("Transpose", by_heads, perm=(1, 0, 2))


@writes(ops.attention)
def attention(
    g: Graph, y: Tensor, heads: Heads, p: float, is_causal: bool, mask: Any, padding: Any, *projections: Any
) -> str:
    width, (batch_axis, length_axis) = heads.number * heads.head_dim, (0, 1) if heads.batch_first else (1, 0)
    real, parts = compute_dtype(y.dtype), []  # scores may not fit half
    for x in projections:
        count, wide = x.shape[2] // width, g.cast(x, real)
        names = (
            g.add_several(count, "Split", wide, integers(*[width] * count), axis=2) if count > 1 else [wide]
        )
        parts += [g.reshape(name, *x.shape[:2], heads.number, heads.head_dim) for name in names]
    by_rows, by_columns = (batch_axis, 2, length_axis, 3), (batch_axis, 2, 3, length_axis)
    query, key, value = (
        g.add("Transpose", x, perm=order)
        for x, order in zip(parts, (by_rows, by_columns, by_rows), strict=True)
    )
    scores = g.add("Mul", g.add("MatMul", query, key), g.cast(heads.head_dim**-0.5, real))

    queries, keys, hidden = y.shape[length_axis], projections[-1].shape[length_axis], g.cast(-np.inf, real)
    for each in mask, padding:
        if each is not None:
            name = each if each.dtype == BOOL else g.cast(each, real)
            name = g.reshape(name, len(each), 1, 1, keys) if each is padding else name
            scores = (
                g.add("Where", name, hidden, scores) if each.dtype == BOOL else g.add("Add", scores, name)
            )
    if is_causal:
        scores = g.add("Where", np.arange(queries)[:, None] < np.arange(keys), hidden, scores)
    weights = g.add("Softmax", scores, axis=-1)
    if mask is not None or padding is not None:  # a query that sees no key gives 0
        is_blind = g.add("Equal", g.add("ReduceMax", scores, integers(-1)), hidden)
        weights = g.add("Where", is_blind, g.cast(0, real), weights)
    back = (0, 2, 1, 3) if heads.batch_first else (2, 0, 1, 3)
    mixed = g.narrowed(g.add("MatMul", weights, value), y.dtype)
    return g.reshape(g.add("Transpose", mixed, perm=back), *y.shape)
