"""Attention's two passes: their arguments, and the launches of flash.py that make them up."""

import math
import numbers
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import ArgumentError, DTypeError
from ...opencl import DType, Tensor, compute_dtype
from ...opencl.lazy_copies import view_of
from ...opencl.shapes import Shape, contiguous_strides, pad_shape
from ...opencl.symbols import least
from ...opencl.views import Array, View, tensor_of
from ..cores.reduce import Reduction
from ..launch import expect_floats, expect_shape, expect_tensor, unrecorded
from ..launch.layouts import layout_of
from ..movement.axes import transpose
from ..pointwise.elementwise import convert
from ..pointwise.random import Stream, check_probability, next_stream
from ..reducing.reductions import total
from .flash import Operands, Settings, launch, merge, parts_of
from .masks import additive, expect_mask
from .programs import Pass
from .tiling import Sizes, forward_pass, tiling_for


class Saved(NamedTuple):
    """What the forward pass leaves for the backward pass."""

    statistics: Tensor
    settings: Settings


@unrecorded
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    attn_mask: Tensor | None = None,
    key_padding_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    causal_offset: int = 0,
) -> tuple[Tensor, Saved]:
    """y = dropout(softmax(scale · query @ keyᵀ + masks)) @ value, and what `attention_backward` needs.

    `query` is (batch, heads, queries, head_dim), `key` (batch, heads, keys, head_dim) and `value` (batch,
    heads, keys, any size). `scale` is 1 / sqrt(head_dim) by default. Memory is linear in the queries and the
    keys. A transposed or sliced operand is read in place if its last axis is contiguous.

    With `enable_gqa`, key and value may have fewer heads, each of which serves a run of the query's.

    `attn_mask` broadcasts to (batch, heads, queries, keys), and `key_padding_mask` is (batch, keys). A float
    mask is added to the scores, and True hides a key, as in MultiheadAttention. `is_causal` also hides
    from query i the keys after i + `causal_offset`. With a cache, that is the number of keys before the first
    query's own. A query that sees no key gives zeros.
    """
    shape = _result_shape(query, key, value, enable_gqa)
    operands, y = (in_place(query), in_place(key), in_place(value)), view_of(tensor_of(query)._new(shape))
    return y.tensor, attend(
        operands, y, (attn_mask, key_padding_mask), dropout_p, is_causal, scale, causal_offset
    )


@unrecorded
def attention_backward(
    dy: Tensor, query: Tensor, key: Tensor, value: Tensor, y: Tensor, saved: Saved
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `attention` for query, key and value, given both its results."""
    shape = _result_shape(query, key, value, enable_gqa=True)
    expect_floats(dy=tensor_of(dy), y=tensor_of(y), query=tensor_of(query))
    expect_shape("dy", dy, shape)
    expect_shape("y", y, shape)
    if not isinstance(saved, Saved):
        raise DTypeError(f"saved must be the second result of attention, got {type(saved).__name__}")
    operands, like = (in_place(query), in_place(key), in_place(value)), tensor_of(y)
    if (saved.settings.sizes, saved.statistics.dtype) != (_sizes_of(operands), compute_dtype(like.dtype)):
        raise ArgumentError(
            f"saved is from a call in {saved.statistics.dtype} with {saved.settings.sizes}, "
            f"and this one is in {compute_dtype(like.dtype)} with {_sizes_of(operands)}"
        )
    gradients = like._new(query.shape), like._new(key.shape), like._new(value.shape)
    attend_backward(in_place(dy), operands, view_of(y), saved, list(map(view_of, gradients)))
    return gradients


def in_place(x: Array) -> View:
    """The source of a lazy copy, unless its head dimension is strided."""
    view = view_of(x)
    if view.strides[3] == 1 or view.shape[3] == 1:
        return view
    dense = convert(x) if isinstance(x, View) else x  # a launch makes the lazy copy, once for both passes
    return View(dense, x.shape, contiguous_strides(x.shape))


def _result_shape(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> Shape:
    expect_floats(query=tensor_of(query), key=tensor_of(key), value=tensor_of(value))
    for name, x in {"query": query, "key": key, "value": value}.items():
        expect_tensor(name, tensor_of(x))
        if len(x.shape) != 4 or x.shape[3] == 0:
            raise ArgumentError(f"{name} must be (batch, heads, length, head_dim > 0), got shape {x.shape}")
    heads, key_heads = query.shape[1], key.shape[1]
    if heads != key_heads and not enable_gqa:
        raise ArgumentError(
            f"query has {heads} heads and key has {key_heads}: to share them, pass enable_gqa=True"
        )
    if heads != key_heads and (not 0 < key_heads < heads or heads % key_heads):
        raise ArgumentError(f"the {heads} heads of query must be a multiple of the {key_heads} of key")
    expect_shape("key", key, (query.shape[0], *key.shape[1:3], query.shape[3]))
    expect_shape("value", value, (*key.shape[:3], value.shape[3]))
    return (*query.shape[:3], value.shape[3])


def _sizes_of(operands: Operands) -> Sizes:
    (batch, heads, queries, head_dim), (_, key_heads, keys, value_dim) = operands[0].shape, operands[2].shape
    return Sizes(batch, heads, queries, keys, head_dim, value_dim, key_heads)


def _checked_offset(is_causal: bool, offset: int, sizes: Sizes) -> int | None:
    if not isinstance(offset, numbers.Integral) or offset < 0:
        raise ArgumentError(f"causal_offset must be an integer of at least 0, got {offset!r}")
    if not is_causal and offset:
        raise ArgumentError(f"causal_offset={offset} needs is_causal=True")
    return least(offset if isinstance(offset, int) else int(offset), sizes.keys) if is_causal else None


def _checked_masks(mask: Tensor | None, padding: Tensor | None, sizes: Sizes) -> tuple[Tensor | None, ...]:
    """Both with the four axes of the scores."""
    scores = sizes[:4]
    if mask is not None:
        expect_mask("attn_mask", mask)
        shape = pad_shape(mask.shape, 4)
        if len(shape) > 4 or any(size not in (1, full) for size, full in zip(shape, scores, strict=True)):
            raise ArgumentError(f"attn_mask must broadcast to the scores' shape {scores}, got {mask.shape}")
        mask = mask._view(shape)
    if padding is not None:
        expect_mask("key_padding_mask", padding)
        expect_shape("key_padding_mask", padding, (sizes.batch, sizes.keys))
        padding = padding._view((sizes.batch, 1, 1, sizes.keys))
    return mask, padding


def _arranged(settings: Settings, real: DType, *, keys_outer: bool) -> list[View | None]:
    """The masks as (batch, heads, inner, outer), with neighbouring outer rows next to each other."""
    arranged: list[View | None] = []
    for mask in settings.masks:
        if mask is None:
            arranged.append(None)
            continue
        added = additive(mask, real)
        if not keys_outer:
            swapped = (*mask.shape[:2], *mask.shape[:1:-1])
            added = added._view(swapped) if 1 in mask.shape[2:] else transpose(added, (0, 1, 3, 2))
        arranged.append(View(added, added.shape, layout_of(added).strides_in(added.shape)))
    return arranged


def attend(
    operands: Operands,
    y: View,
    masks: tuple[Tensor | None, Tensor | None],
    dropout_p: float,
    is_causal: bool,
    scale: float | None = None,
    causal_offset: int = 0,
) -> Saved:
    """`attention` on Views whose last axis is contiguous, so that heads stay where a projection put them."""
    settings = settings_for(operands, masks, dropout_p, is_causal, scale, causal_offset)
    if dropout_p:
        settings = settings._replace(stream=next_stream())
    return Saved(_forward(forward_pass(settings.sizes, dropout_p), settings, operands, y), settings)


def settings_for(
    operands: Operands,
    masks: tuple[Tensor | None, Tensor | None],
    dropout_p: float,
    is_causal: bool,
    scale: float | None = None,
    causal_offset: int = 0,
) -> Settings:
    """All but the stream of the dropout."""
    check_probability(dropout_p)
    sizes = _sizes_of(operands)
    return Settings(
        sizes,
        _checked_masks(*masks, sizes),
        _checked_offset(is_causal, causal_offset, sizes),
        1 / math.sqrt(sizes.head_dim) if scale is None else scale,
        dropout_p,
        Stream(0, 0),
    )


def _forward(kind: Pass, settings: Settings, operands: Operands, y: View) -> Tensor:
    """Fill y. Returns the statistics."""
    sizes, dtype, real = settings.sizes, y.tensor.dtype, compute_dtype(y.tensor.dtype)
    tiling = tiling_for(y.tensor.driver.runtime.target, dtype, sizes, kind)
    statistics, parts = y.tensor._new((2, *sizes[:3]), real), parts_of(y, tiling.inner_splits, dtype)
    part_statistics = statistics if parts is y else statistics._new((tiling.inner_splits, *statistics.shape))
    arranged = _arranged(settings, real, keys_outer=kind is Pass.DECODE)  # whose vectors hold keys
    launch(tiling, settings, operands, arranged, part_statistics, [parts])
    merge(tiling, parts, y, part_statistics, statistics)
    return statistics


def attend_backward(
    dy: View,
    operands: Operands,
    y: View,
    saved: Saved,
    gradients: Sequence[View],
    masks_wanted: Sequence[bool] = (False, False),
) -> tuple[Tensor | None, Tensor | None]:
    """Fill the `gradients` of query, key and value.

    Returns those of the masks, if they are wanted: that of the scores for attn_mask, and key_padding_mask's.
    """
    statistics, settings = saved
    sizes, real, dtype = settings.sizes, statistics.dtype, y.tensor.dtype
    if forward_pass(sizes, settings.dropout_p) is Pass.DECODE:
        # That adds up a score in another order, and exp(score − maximum) needs the same bits in both.
        statistics = _forward(Pass.FORWARD, settings, operands, view_of(y.tensor._new(y.shape)))
    delta = statistics._new(sizes[:3])
    Reduction("reducing/softmax.cl", "products")((dy, y), (3,), delta, dtype=real)
    tiling = tiling_for(statistics.driver.runtime.target, dtype, sizes, Pass.BACKWARD)
    dquery = None if tiling.tile.is_mma else parts_of(gradients[0], tiling.outer_splits, real)
    key_parts = tiling.head_splits * tiling.inner_splits
    dkey, dvalue = [parts_of(each, key_parts, dtype) for each in gradients[1:]]
    dscores = statistics._new(sizes[:4]) if masks_wanted[0] else None
    dpadding = (
        statistics._new((key_parts, sizes.batch, sizes.key_heads, sizes.keys)) if masks_wanted[1] else None
    )
    if dscores is not None and settings.causal_offset is not None:
        dscores.fill(0)
    masks = _arranged(settings, real, keys_outer=True)
    launch(
        tiling,
        settings,
        (*operands, dy),
        masks,
        statistics,
        (dquery, dkey, dvalue),
        delta,
        (dscores, dpadding),
    )
    merge(tiling, dkey, gradients[1])
    merge(tiling, dvalue, gradients[2])
    if dquery is None:
        tiling = tiling_for(tiling.target, dtype, sizes, Pass.BACKWARD_QUERIES)
        dquery, masks = (
            parts_of(gradients[0], tiling.inner_splits, dtype),
            _arranged(settings, real, keys_outer=False),
        )
        launch(tiling, settings, (*operands, dy), masks, statistics, [dquery], delta)
        merge(tiling, dquery, gradients[0])
    else:
        merge(tiling, dquery, gradients[0], causal_offset=settings.causal_offset)
    return dscores, None if dpadding is None else total(dpadding, (0, 2))
