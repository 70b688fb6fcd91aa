"""scaled_dot_product_attention."""

from typing import Any

import numpy as np

from ...opencl import Tensor, compute_dtype
from ...ops.dot_product_attention import dot_product_attention
from ..graph import Graph, integers
from ..operators.node import refuse_if
from .table import writes


@writes(dot_product_attention)
def write(g: Graph, y: Tensor, settings: dict[str, Any], mask: Tensor | None, *operands: Tensor) -> str:
    refuse_if(bool(settings["dropout_p"]), "attention with dropout")
    real = compute_dtype(y.dtype)  # scores may not fit half
    (_, heads, queries, head_dim), (_, key_heads, keys, _) = operands[0].shape, operands[1].shape
    query, key, value = (g.cast(x, real) for x in operands)
    if heads != key_heads:
        owners = np.arange(heads) // (heads // key_heads)
        key, value = (g.add("Gather", x, owners, axis=1) for x in (key, value))
    scale = head_dim**-0.5 if settings["scale"] is None else settings["scale"]
    products = g.add("MatMul", query, g.add("Transpose", key, perm=(0, 1, 3, 2)))
    scores, hidden = g.add("Mul", products, g.cast(scale, real)), g.cast(-np.inf, real)
    if mask is not None:
        scores = g.add("Add", scores, g.cast(mask, real))
    if settings["is_causal"]:
        later = np.arange(queries)[:, None] + settings["causal_offset"] < np.arange(keys)
        scores = g.add("Where", later, hidden, scores)
    weights = g.add("Softmax", scores, axis=-1)
    if mask is not None:  # a query that sees no key gives 0
        is_blind = g.add("Equal", g.add("ReduceMax", scores, integers(-1)), hidden)
        weights = g.add("Where", is_blind, g.cast(0, real), weights)
    return g.narrowed(g.add("MatMul", weights, value), y.dtype)
