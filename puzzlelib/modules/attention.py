"""Multi-head attention."""

import math
from collections.abc import Sequence

from ..autograd.precision import autocast_dtype
from ..errors import ArgumentError
from ..kernels import fill_normal, fill_uniform
from ..kernels.attention.masks import additive, causal_mask, expect_mask
from ..kernels.launch import expect_floats, expect_shape
from ..kernels.pointwise.random import check_probability
from ..opencl import BOOL, Tensor, compute_dtype, empty, zeros
from ..ops.attention import Heads, attention_scores, in_projection, weighted_values
from ..ops.gemm import linear
from ..ops.movement.joining import cat, tile
from .arguments import count
from .dropout import Dropout
from .linear import Linear
from .module import Module
from .parameter import Parameter
from .softmax import Softmax


def _xavier_uniform(outputs: int, inputs: int) -> Parameter:
    bound = math.sqrt(6 / (inputs + outputs))
    return Parameter(fill_uniform(empty((outputs, inputs)), -bound, bound))


class MultiheadAttention(Module):
    """Attention over projections of query, key and value, which are (length, batch, features).

    With `batch_first` they are (batch, length, features), and the batch may be left out.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
    ) -> None:
        self.embed_dim, self.num_heads = count("embed_dim", embed_dim), count("num_heads", num_heads)
        if embed_dim % num_heads:
            raise ArgumentError(f"a width of {embed_dim} does not divide into {num_heads} heads")
        check_probability(dropout)
        self.kdim = self.embed_dim if kdim is None else count("kdim", kdim)
        self.vdim = self.embed_dim if vdim is None else count("vdim", vdim)
        self.head_dim, self.dropout = self.embed_dim // self.num_heads, dropout
        self.add_zero_attn, self.batch_first = add_zero_attn, batch_first

        joined = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = _xavier_uniform(3 * embed_dim, embed_dim) if joined else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if joined else _xavier_uniform(embed_dim, size) for size in (embed_dim, self.kdim, self.vdim)
        )
        self.in_proj_bias = Parameter(zeros(3 * embed_dim)) if bias else None
        self.bias_k, self.bias_v = (
            Parameter(fill_normal(empty((1, 1, embed_dim)), std=embed_dim**-0.5)) if add_bias_kv else None
            for _ in "kv"
        )
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        self.out_proj.bias = Parameter(zeros(embed_dim)) if bias else None

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the weights as (batch, heads unless they are averaged, queries, keys).

        With need_weights=False the weights are None, and memory is linear in the lengths.

        `key_padding_mask` is (batch, keys), and `attn_mask` (queries, keys) or (batch · heads, queries,
        keys). A float mask is added to the scores, and True hides a key. `is_causal` hides from query i the
        keys after i, and needs no mask. As in PyTorch, a query that sees no key gives NaN with
        `need_weights`, and otherwise the output's bias.
        """
        masks = self._checked_masks(self._sizes(query, key, value), attn_mask, key_padding_mask)
        batch_first = self.batch_first and query.ndim == 3
        heads = Heads(self.num_heads, self.head_dim, batch_first and not need_weights)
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

        dropout_p = self.dropout if self.training else 0.0
        if need_weights:
            y, weights = _attend_with_weights(heads, projections, masks, dropout_p, is_causal)
            y = y.transpose(1, 0, 2) if batch_first else y
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            y, weights = heads.attend(projections, masks, dropout_p, is_causal), None
        if query.ndim == 2:
            y = y.reshape(query.shape)
            weights = None if weights is None else weights.reshape(weights.shape[1:])
        return self.out_proj(y), weights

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
        weights = (
            (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight) if weight is None else (weight,)
        )
        return list(in_projection.apply(rows, bias, *inputs, *weights))

    def _extended(self, x: Tensor, bias: Tensor | None, heads: Heads) -> Tensor:
        """Keys or values, followed by those of add_bias_kv and add_zero_attn."""
        repeats = (x.shape[0], 1, 1) if heads.batch_first else (1, x.shape[1], 1)
        extra = [] if bias is None else [tile(bias, repeats)]
        if self.add_zero_attn:
            extra.append(x._new((*repeats[:2], self.embed_dim)).fill(0))
        return cat([x, *extra], int(heads.batch_first))

    def extra_repr(self) -> str:
        return f"num_heads={self.num_heads}, dropout={self.dropout}, batch_first={self.batch_first}"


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
    weights = Softmax(-1)(scores)
    weights = Dropout(p)(weights if weights.dtype == value.dtype else weights.astype(value.dtype))
    y = weighted_values(weights.reshape(batch * heads.number, queries, keys), value)
    return y.reshape(projections[0].shape), weights
