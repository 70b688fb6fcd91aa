"""The fast paths of MultiheadAttention and TransformerEncoderLayer.

patches.py keeps those layers from taking them, but a graph that was traced on another device has them.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F

from ..registry import on_their_tensors

aten = torch.ops.aten

_OF_KEYS = 1  # a mask_type: (batch, keys). The others broadcast as they are


def _hidden(mask: torch.Tensor, mask_type: int | None) -> torch.Tensor:
    return (mask[:, None, None] if mask_type == _OF_KEYS and mask.ndim == 2 else mask).bool()


@on_their_tensors("_masked_softmax")
def masked_softmax(x: torch.Tensor, mask: torch.Tensor, dim: Any = None, mask_type: Any = None) -> Any:
    if mask.dtype != torch.bool:
        raise RuntimeError("Mask should be a boolean tensor")
    mask = _hidden(mask, mask_type) if x.ndim == 4 else mask
    return x.masked_fill(mask.expand(x.shape), -math.inf).softmax(-1 if dim is None else dim)


@on_their_tensors("_masked_softmax_backward")
def masked_softmax_backward(dy: torch.Tensor, y: torch.Tensor, mask: torch.Tensor, dim: Any = None) -> Any:
    dy, y = dy.masked_fill(mask, 0), y.masked_fill(mask, 0)
    return aten._softmax_backward_data(dy, y, -1 if dim is None else dim, y.dtype)


@on_their_tensors("_native_multi_head_attention")
def multi_head_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    width: int,
    heads: int,
    weight: torch.Tensor,
    bias: torch.Tensor,
    out_weight: torch.Tensor,
    out_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    with_weights: bool = True,
    averages: bool = True,
    mask_type: int | None = None,
) -> Any:
    if query is key is value:
        parts = F.linear(query, weight, bias).chunk(3, -1)
    else:
        parts = tuple(map(F.linear, (query, key, value), weight.chunk(3), bias.chunk(3)))
    query, key, value = (each.unflatten(-1, (heads, width // heads)).transpose(1, 2) for each in parts)
    weights, hidden = None, None if mask is None else _hidden(mask, mask_type)
    if with_weights:
        scores = (query * (width // heads) ** -0.5) @ key.mT
        weights = scores.softmax(-1) if hidden is None else masked_softmax(scores, hidden)
        y, weights = weights @ value, weights.mean(1) if averages else weights
    else:
        y = F.scaled_dot_product_attention(query, key, value, None if hidden is None else ~hidden)
    return F.linear(y.transpose(1, 2).flatten(2), out_weight, out_bias), weights


@on_their_tensors("_transformer_encoder_layer_fwd")
def encoder_layer(x: torch.Tensor, *settings: Any) -> Any:
    attention, (is_gelu, is_norm_first, eps) = settings[:6], settings[6:9]
    norms, (inner, outer) = (settings[9:11], settings[11:13]), (settings[13:15], settings[15:17])
    mask, mask_type = (*settings[17:], None, None)[:2]

    def attend(x: torch.Tensor) -> Any:
        return multi_head_attention(x, x, x, *attention, mask, False, False, mask_type)[0]  # type: ignore[call-arg]

    def feed_forward(x: torch.Tensor) -> Any:
        return F.linear((F.gelu if is_gelu else F.relu)(F.linear(x, *inner)), *outer)

    for block, (weight, bias) in zip((attend, feed_forward), norms, strict=True):
        if is_norm_first:
            x = x + block(F.layer_norm(x, x.shape[-1:], weight, bias, eps))
        else:
            x = F.layer_norm(x + block(x), x.shape[-1:], weight, bias, eps)
    return x
