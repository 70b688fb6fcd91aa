"""Attention of heads that are already projected."""

import math

from ..errors import ArgumentError
from ..kernels.attention.masks import expect_mask
from ..kernels.launch import expect_tensor
from ..opencl import BOOL, Shape, Tensor
from ..opencl.shapes import broadcast_shapes, pad_shape
from ..ops.dot_product_attention import dot_product_attention
from ..ops.movement.joining import tile
from ..ops.pointwise.arithmetic import where


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    causal_offset: int = 0,
) -> Tensor:
    """dropout(softmax(scale · query @ keyᵀ + attn_mask)) @ value, in memory that is linear in the lengths.

    `query` is (..., heads, queries, head_dim), `key` (..., heads, keys, head_dim) and `value` (..., heads,
    keys, any size). The leading axes broadcast, and may be left out. `scale` is 1 / sqrt(head_dim) by
    default. With `enable_gqa`, key and value may have fewer heads, each of which serves a run of the query's.

    `attn_mask` broadcasts to the scores. A float mask is added to them. In a bool mask **True lets a key
    take part**, which is the opposite of MultiheadAttention. `is_causal` also hides from query i the keys
    after i + `causal_offset`. With a cache, that is the number of keys before the first query's own. A query
    that sees no key gives zeros.
    """
    for name, x in ("query", query), ("key", key), ("value", value):
        expect_tensor(name, x)
        if len(x.shape) < 2:
            raise ArgumentError(f"{name} must be (..., length, head_dim), got shape {x.shape}")
    if attn_mask is not None:
        expect_mask("attn_mask", attn_mask)
        if attn_mask.dtype == BOOL:
            attn_mask = where(attn_mask, 0.0, -math.inf)
    settings = {"dropout_p": dropout_p, "is_causal": is_causal, "scale": scale}
    settings |= {"enable_gqa": enable_gqa, "causal_offset": causal_offset}
    equal_axes = 1 if enable_gqa else 2
    if (
        len(query.shape) == len(key.shape) == len(value.shape) == 4
        and query.shape[:equal_axes] == key.shape[:equal_axes]
        and key.shape[:2] == value.shape[:2]
    ):
        return dot_product_attention(settings, attn_mask, query, key, value)

    rank = max(query.ndim, key.ndim, value.ndim)
    shapes = [pad_shape(x.shape, max(rank, 4)) for x in (query, key, value)]
    batch = broadcast_shapes(*(shape[:-3] for shape in shapes))
    (key_heads,) = broadcast_shapes(shapes[1][-3:-2], shapes[2][-3:-2])
    heads = key_heads if shapes[0][-3] == 1 and not enable_gqa else shapes[0][-3]
    settings["enable_gqa"] = enable_gqa or key_heads == 1  # one head broadcasts without a copy
    if attn_mask is not None and attn_mask.ndim > 3 and len(batch) > 1:
        attn_mask = _with_one_batch_axis(attn_mask, batch, attn_mask.shape[-3])
    operands = (
        _with_one_batch_axis(x, batch, own)
        for x, own in ((query, heads), (key, key_heads), (value, key_heads))
    )
    y = dot_product_attention(settings, attn_mask, *operands)
    return y.reshape((*batch, *y.shape[1:])[-rank:])


def _with_one_batch_axis(x: Tensor, batch: Shape, heads: int) -> Tensor:
    """Repeated along the axes where it broadcasts to (*batch, heads)."""
    wanted = (*batch, heads, *x.shape[-2:])
    if broadcast_shapes(x.shape, wanted) != wanted:
        raise ArgumentError(f"shape {x.shape} does not broadcast to {wanted}")
    if (own := pad_shape(x.shape, len(wanted))) != wanted:
        x = tile(x, [1 if size == full else full for size, full in zip(own, wanted, strict=True)])
    return x.reshape(math.prod(batch), *wanted[-3:])
