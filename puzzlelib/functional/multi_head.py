"""Multi-head attention with its projections."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..autograd.precision import autocast_dtype
from ..errors import ArgumentError
from ..kernels.attention.masks import additive, causal_mask, expect_mask
from ..kernels.launch import expect_floats, expect_shape, expect_tensor
from ..kernels.pointwise.random import check_probability
from ..opencl import BOOL, Tensor, compute_dtype
from ..ops.attention import Heads, attention_scores, in_projection, weighted_values
from ..ops.movement.joining import cat, tile
from .activations import softmax
from .arguments import as_type, count, refuse
from .linear_maps import linear
from .noise import dropout


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: None = None,
    static_v: None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """`modules.MultiheadAttention` with the length first. `static_k` and `static_v` are refused."""
    refuse("use scaled_dot_product_attention", static_k=static_k, static_v=static_v)
    width, heads = checked_heads(embed_dim_to_check, num_heads)
    check_probability(dropout_p)
    kdim = vdim = width
    if use_separate_proj_weight:
        _columns("q_proj_weight", q_proj_weight, width, width)
        kdim, vdim = (
            _columns("k_proj_weight", k_proj_weight, width),
            _columns("v_proj_weight", v_proj_weight, width),
        )
    else:
        _columns("in_proj_weight", in_proj_weight, 3 * width, width)
    if (bias_k is None) != (bias_v is None):
        raise ArgumentError("give both bias_k and bias_v, or neither")
    for name, bias, shape in (
        ("in_proj_bias", in_proj_bias, (3 * width,)),
        ("bias_k", bias_k, (1, 1, width)),
        ("bias_v", bias_v, (1, 1, width)),
    ):
        if bias is not None:
            expect_tensor(name, bias)
            expect_shape(name, bias, shape)
    attention = MultiHead(
        *(width, kdim, vdim, heads, None if use_separate_proj_weight else in_proj_weight),
        (q_proj_weight, k_proj_weight, v_proj_weight),
        *(in_proj_bias, bias_k, bias_v, add_zero_attn, dropout_p if training else 0.0),
        batch_first=False,
    )
    y, weights = attention.attend(
        query, key, value, key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
    )
    return linear(y, out_proj_weight, out_proj_bias), weights


def checked_heads(embed_dim: int, num_heads: int) -> tuple[int, int]:
    width, heads = count("embed_dim", embed_dim), count("num_heads", num_heads)
    if width % heads:
        raise ArgumentError(f"a width of {embed_dim} does not divide into {num_heads} heads")
    return width, heads


def _columns(name: str, weight: Tensor | None, rows: int, columns: int | None = None) -> int:
    """Of a weight that must have this shape. None allows any number of columns."""
    expect_tensor(name, weight)
    assert weight is not None
    if weight.ndim != 2 or weight.shape[0] != rows or columns not in (None, weight.shape[1]):
        raise ArgumentError(f"{name} must have shape ({rows}, {columns or 'features'}), got {weight.shape}")
    return weight.shape[1]


class MultiHead(NamedTuple):
    """All but the last projection, which in the layer is a module that may be hooked or replaced."""

    embed_dim: int
    kdim: int
    vdim: int
    num_heads: int
    in_proj_weight: Tensor | None
    separate_weights: tuple[Tensor | None, ...]  # of query, key and value, without that one
    in_proj_bias: Tensor | None
    bias_k: Tensor | None
    bias_v: Tensor | None
    add_zero_attn: bool
    dropout_p: float
    batch_first: bool

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None,
        need_weights: bool,
        attn_mask: Tensor | None,
        average_attn_weights: bool,
        is_causal: bool,
    ) -> tuple[Tensor, Tensor | None]:
        masks = self._checked_masks(self._sizes(query, key, value), attn_mask, key_padding_mask)
        batch_first = self.batch_first and query.ndim == 3
        heads = Heads(self.num_heads, self.embed_dim // self.num_heads, batch_first and not need_weights)
        if batch_first and need_weights:  # with the length first, one stride leads through all samples' heads
            query, key, value = (x.transpose(1, 0, 2) for x in (query, key, value))
        extra_keys = (self.bias_k is not None) + bool(self.add_zero_attn)
        projections = self._project(query, key, value, together=not (need_weights or extra_keys))
        if query.ndim == 2:
            projections = [x.reshape(x.shape[0], 1, x.shape[1]) for x in projections]
        if extra_keys:
            if is_causal:
                raise ArgumentError("with add_bias_kv or add_zero_attn, pass attn_mask without is_causal")
            projections[1:] = map(self._extended, projections[1:], (self.bias_k, self.bias_v), [heads] * 2)
            masks = [None if mask is None else _widened(mask, extra_keys) for mask in masks]

        if need_weights:
            y, weights = _attend_with_weights(heads, projections, masks, self.dropout_p, is_causal)
            y = y.transpose(1, 0, 2) if batch_first else y
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            y, weights = heads.attend(projections, masks, self.dropout_p, is_causal), None
        if query.ndim == 2:
            y = y.reshape(query.shape)
            weights = None if weights is None else weights.reshape(weights.shape[1:])
        return y, weights

    def _sizes(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[tuple[int, ...], int, int]:
        """The batch axis if there is one, the queries and the keys."""
        if autocast_dtype() is None:  # or the projections convert them
            expect_floats(query=query, key=key, value=value)
        for name, x, width in ("query", query, self.embed_dim), ("key", key, self.kdim):
            expect_floats(**{name: x})
            if x.ndim not in (2, 3) or x.shape[-1] != width:
                axes = "batch, length" if self.batch_first else "length, batch"
                raise ArgumentError(f"{name} must be ({axes}, {width}) or (length, {width}), got {x.shape}")
        expect_floats(value=value)
        expect_shape("value", value, (*key.shape[:-1], self.vdim))
        (*batch, queries), (*key_batch, keys) = (
            x.shape[:-1] if self.batch_first else x.shape[-2::-1] for x in (query, key)
        )
        if batch != key_batch:
            raise ArgumentError(
                f"query {query.shape} and key {key.shape} differ in batch (batch_first={self.batch_first})"
            )
        return tuple(batch), queries, keys

    def _checked_masks(
        self, sizes: tuple[tuple[int, ...], int, int], mask: Tensor | None, padding: Tensor | None
    ) -> list[Tensor | None]:
        """In the shapes that `kernels.attention` takes."""
        batch, queries, keys = sizes
        samples = math.prod(batch)
        if mask is not None:
            expect_mask("attn_mask", mask)
            shared, each = (queries, keys), (samples * self.num_heads, queries, keys)
            if mask.shape not in (shared, each):
                raise ArgumentError(f"attn_mask must have shape {shared} or {each}, got {mask.shape}")
            mask = mask.reshape(samples, self.num_heads, queries, keys) if mask.ndim == 3 else mask
        if padding is not None:
            expect_mask("key_padding_mask", padding)
            expect_shape("key_padding_mask", padding, (*batch, keys))
            padding = padding.reshape(samples, keys)
        return [mask, padding]

    def _project(self, query: Tensor, key: Tensor, value: Tensor, *, together: bool) -> list[Tensor]:
        """If `together`, operands that come from one Tensor are one product, and stay side by side."""
        weight, bias, width = self.in_proj_weight, self.in_proj_bias, self.embed_dim
        inputs = [query, key, value]
        rows = [slice(start, start + width) for start in (0, width, 2 * width)]
        if together and weight is not None and key is value:
            if query is key:
                return [linear(query, weight, bias)]
            inputs[1:], rows[1:] = [key], [slice(width, 3 * width)]
        weights = self.separate_weights if weight is None else (weight,)
        return list(in_projection.apply(rows, bias, *inputs, *weights))

    def _extended(self, x: Tensor, bias: Tensor | None, heads: Heads) -> Tensor:
        """Keys or values, followed by those of add_bias_kv and add_zero_attn."""
        repeats = (x.shape[0], 1, 1) if heads.batch_first else (1, x.shape[1], 1)
        extra = [] if bias is None else [tile(bias, repeats)]
        if self.add_zero_attn:
            extra.append(x._new((*repeats[:2], self.embed_dim)).fill(0))
        return cat([x, *extra], int(heads.batch_first))


def _widened(mask: Tensor, keys: int) -> Tensor:
    return cat([mask, mask._new((*mask.shape[:-1], keys)).fill(0)], -1)


def _attend_with_weights(
    heads: Heads, projections: Sequence[Tensor], masks: Sequence[Tensor | None], p: float, is_causal: bool
) -> tuple[Tensor, Tensor]:
    """As `Heads.attend`, through the whole matrix of weights, whose gradient is recorded too.

    The length is first.
    """
    (queries, batch, _), keys = projections[0].shape, projections[1].shape[0]
    query, key, value = (x.reshape(x.shape[0], batch * heads.number, heads.head_dim) for x in projections)
    scores = attention_scores(query, key).reshape(batch, heads.number, queries, keys)
    mask, padding = masks
    real = compute_dtype(scores.dtype)  # in half, a mask of −1e9 would be −infinity
    for each in mask, None if padding is None else padding[:, None, None]:
        if each is not None:
            scores = scores + (additive(each, real) if each.dtype == BOOL else each)
    if is_causal:
        scores = scores + additive(causal_mask(scores), real)
    weights = softmax(scores, -1)
    weights = dropout(as_type(weights, value.dtype), p)
    y = weighted_values(weights.reshape(batch * heads.number, queries, keys), value)
    return y.reshape(projections[0].shape), weights
