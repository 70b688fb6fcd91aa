"""The forward and backward passes of attention."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import ArgumentError, DTypeError
from ...opencl.dtypes import DType, compute_dtype
from ...opencl.shapes import Shape, pad_shape
from ...opencl.tensor import Tensor
from ...opencl.views import View
from ..cores.reduce import Reduction
from ..launch import expect_floats, expect_shape, expect_tensor, unrecorded
from ..launch.layouts import layout_of
from ..movement.axes import transpose
from ..pointwise.random import Stream, check_probability, next_stream
from ..reducing.reductions import total
from .masks import additive, expect_mask
from .plan import Operands, Pass, Settings, Sizes, as_heads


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
) -> tuple[Tensor, Saved]:
    """y = dropout(softmax(scale · query @ keyᵀ + masks)) @ value, and what `attention_backward` needs.

    `query` is (batch, heads, queries, depth), `key` (batch, heads, keys, depth) and `value` (batch, heads,
    keys, any depth). `scale` is 1 / sqrt(depth) by default. Memory is linear in the queries and the keys.

    `attn_mask` broadcasts to (batch, heads, queries, keys), and `key_padding_mask` is (batch, keys). A float
    mask is added to the scores, and True hides a key, as in MultiheadAttention. `is_causal` also hides
    from query i the keys after i. A query that sees no key gives zeros.
    """
    shape = _result_shape(query, key, value)
    y = as_heads(query._new(shape))
    operands = as_heads(query), as_heads(key), as_heads(value)
    return y.tensor, attend(operands, y, (attn_mask, key_padding_mask), dropout_p, is_causal, scale)


@unrecorded
def attention_backward(
    dy: Tensor, query: Tensor, key: Tensor, value: Tensor, y: Tensor, saved: Saved
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `attention` for query, key and value, given both its results."""
    shape = _result_shape(query, key, value)
    expect_floats(dy=dy, y=y, query=query)
    expect_shape("dy", dy, shape)
    expect_shape("y", y, shape)
    if not isinstance(saved, Saved):
        raise DTypeError(f"saved must be the second result of attention, got {type(saved).__name__}")
    operands = as_heads(query), as_heads(key), as_heads(value)
    if (saved.settings.sizes, saved.statistics.dtype) != (_sizes_of(operands), compute_dtype(y.dtype)):
        raise ArgumentError(
            f"saved is from a call in {saved.statistics.dtype} with {saved.settings.sizes}, "
            f"and this one is in {compute_dtype(y.dtype)} with {_sizes_of(operands)}"
        )
    gradients = query._new(), key._new(), value._new()
    attend_backward(as_heads(dy), operands, as_heads(y), saved, list(map(as_heads, gradients)))
    return gradients


def _result_shape(query: Tensor, key: Tensor, value: Tensor) -> Shape:
    expect_floats(query=query, key=key, value=value)
    for name, x in {"query": query, "key": key, "value": value}.items():
        expect_tensor(name, x)
        if x.ndim != 4 or x.shape[3] == 0:
            raise ArgumentError(f"{name} must be (batch, heads, length, depth above 0), got shape {x.shape}")
    expect_shape("key", key, (*query.shape[:2], key.shape[2], query.shape[3]))
    expect_shape("value", value, (*key.shape[:3], value.shape[3]))
    return (*query.shape[:3], value.shape[3])


def _sizes_of(operands: Operands) -> Sizes:
    (batch, heads, queries, depth), (_, _, keys, value_depth) = operands[0].shape, operands[2].shape
    return Sizes(batch, heads, queries, keys, depth, value_depth)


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


def _arranged(settings: Settings, real: DType, *, owns_keys: bool) -> list[View | None]:
    """The masks as (batch, heads, others, owns), with neighbouring own rows next to each other."""
    arranged: list[View | None] = []
    for mask in settings.masks:
        if mask is None:
            arranged.append(None)
            continue
        numbers = additive(mask, real)
        if not owns_keys:
            turned = (*mask.shape[:2], *mask.shape[:1:-1])
            numbers = numbers._view(turned) if 1 in mask.shape[2:] else transpose(numbers, (0, 1, 3, 2))
        arranged.append(View(numbers, numbers.shape, layout_of(numbers).strides_in(numbers.shape)))
    return arranged


def attend(
    operands: Operands,
    y: View,
    masks: tuple[Tensor | None, Tensor | None],
    dropout_p: float,
    is_causal: bool,
    scale: float | None = None,
) -> Saved:
    """`attention` on Views whose last axis is contiguous, so that heads stay where a projection put them."""
    check_probability(dropout_p)
    sizes, real = _sizes_of(operands), compute_dtype(y.tensor.dtype)
    settings = Settings(
        sizes,
        _checked_masks(*masks, sizes),
        bool(is_causal),
        1 / math.sqrt(sizes.depth) if scale is None else scale,
        dropout_p,
        next_stream() if dropout_p else Stream(0, 0),
    )
    step = Pass(operands, settings, [y])
    statistics = y.tensor._new((2, *sizes[:3]), real)
    parts = statistics if step.splits == 1 else statistics._new((step.splits, *statistics.shape))
    step.launch(_arranged(settings, real, owns_keys=False), parts)
    step.merge(parts, statistics)
    return Saved(statistics, settings)


def attend_backward(
    dy: View,
    operands: Operands,
    y: View,
    saved: Saved,
    gradients: Sequence[View],
    masks_wanted: Sequence[bool] = (False, False),
) -> tuple[Tensor | None, Tensor | None]:
    """Fill the `gradients` of query, key and value, which one kernel finds together.

    Returns those of the masks, if they are wanted: that of the scores for attn_mask, and key_padding_mask's.
    """
    statistics, settings = saved
    sizes, real = settings.sizes, statistics.dtype
    along = statistics._new(sizes[:3])
    Reduction("reducing/softmax.cl", "products")((dy, y), (3,), along, dtype=real)
    step = Pass(operands, settings, gradients)
    dscores = statistics._new(sizes[:4]) if masks_wanted[0] else None
    if dscores is not None and settings.causal:
        dscores.fill(0)
    dpadding = statistics._new((step.splits, *sizes[:2], sizes.keys)) if masks_wanted[1] else None
    step.launch(_arranged(settings, real, owns_keys=True), statistics, (dy, along), (dscores, dpadding))
    step.merge()
    return dscores, None if dpadding is None else total(dpadding, (0, 2))
