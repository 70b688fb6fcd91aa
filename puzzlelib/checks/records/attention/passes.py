"""Attention, against the whole matrix of scores in NumPy."""

import math
from typing import Any

import numpy as np

from ....errors import DTypeError
from ....kernels.attention.passes import attention, attention_backward
from ....kernels.pointwise.random import manual_seed
from ....opencl import Shape, Tensor
from ....opencl.dtypes import BFLOAT16, BOOL, FLOAT16, INT32
from ...record import SMALL, Array, Bad, Case, Check, Host, integers, normal
from ..pointwise.random import philox

_SEED_WORDS = 0x1357_9BDF, 0x2468_ACE0


def dropout_factors(shape: Shape, p: float) -> Any:
    """What the first draw after seeding multiplies the weights by."""
    if p in (0, 1):
        return 1 - p
    rows, keys = np.ogrid[: math.prod(shape[:3]), : shape[3]]
    words = philox([keys.astype(np.uint64) // 4, rows.astype(np.uint64), 0, 0], _SEED_WORDS)
    return (np.choose(keys % 4, words) >= int(p * 2**32)).reshape(shape) / (1 - p)


def _weights(
    query: Host,
    key: Host,
    scale: float,
    attn_mask: Host | None = None,
    key_padding_mask: Host | None = None,
    is_causal: bool = False,
    causal_offset: int = 0,
) -> Any:
    if causal_offset and not is_causal:
        raise ValueError("an offset needs a causal mask")
    scores = scale * query @ key.swapaxes(2, 3)
    later = np.triu(np.ones(scores.shape[2:], bool), 1 + causal_offset) if is_causal else None
    for mask in attn_mask, None if key_padding_mask is None else key_padding_mask[:, None, None], later:
        if mask is not None:
            scores = np.where(mask, -np.inf, scores) if mask.dtype == bool else scores + mask
    powers = np.exp(scores - scores.max(3, keepdims=True, initial=-1e300))
    return powers / np.maximum(powers.sum(3, keepdims=True), 1e-300)


def _group(query: Host, key: Host, enable_gqa: bool) -> int:
    heads, key_heads = query.shape[1], key.shape[1]
    if heads != key_heads and not (enable_gqa and heads and heads % key_heads == 0):
        raise ValueError("the heads do not match")
    return heads // key_heads if heads else 1


def _reference(
    query: Host,
    key: Host,
    value: Host,
    dropout_p: float = 0,
    scale: float | None = None,
    enable_gqa: bool = False,
    **masks: Any,
) -> Any:
    key, value = (np.repeat(x, _group(query, key, enable_gqa), 1) for x in (key, value))
    weights = _weights(query, key, scale or query.shape[3] ** -0.5, **masks)
    return (weights * dropout_factors(weights.shape, dropout_p)) @ value


def _backward_reference(
    dy: Host,
    query: Host,
    key: Host,
    value: Host,
    dropout_p: float = 0,
    scale: float | None = None,
    enable_gqa: bool = False,
    **masks: Any,
) -> Any:
    group, shared = _group(query, key, enable_gqa), key.shape[:2]
    key, value = np.repeat(key, group, 1), np.repeat(value, group, 1)
    scale = scale or query.shape[3] ** -0.5
    weights = _weights(query, key, scale, **masks)
    factors = dropout_factors(weights.shape, dropout_p)
    dweights = dy @ value.swapaxes(2, 3) * factors
    y = (weights * factors) @ value
    # It is an argument of the backward pass, and so has the tested dtype.
    for narrow in BFLOAT16, FLOAT16:
        if all((each == each.astype(narrow)).all() for each in (dy, query)):
            y = y.astype(narrow).astype(np.float64)
            break
    dscores = scale * weights * (dweights - (dy * y).sum(3, keepdims=True))
    repeated = dscores.swapaxes(2, 3) @ query, (weights * factors).swapaxes(2, 3) @ dy
    return dscores @ key, *(x.reshape(*shared, group, *x.shape[2:]).sum(2) for x in repeated)


def _forward(*operands: Tensor, **settings: Any) -> Any:
    if settings.get("dropout_p"):  # else it stays the user's, in the check at first use
        manual_seed(_SEED_WORDS[1] << 32 | _SEED_WORDS[0])
    return attention(*operands, **settings)


def _both_passes(dy: Tensor, query: Tensor, key: Tensor, value: Tensor, **settings: Any) -> Any:
    return attention_backward(dy, query, key, value, *_forward(query, key, value, **settings))


def _case(heads: Shape, queries: int, keys: int, head_dim: int, value_dim: int, **settings: Any) -> Case:
    """`heads` is the batch, the heads, and those of key and value if they are fewer."""
    shared = heads[0], heads[-1], keys
    settings |= {"enable_gqa": True} if len(heads) > 2 else {}
    return Case(
        normal(*heads[:2], queries, head_dim),
        normal(*shared, head_dim),
        normal(*shared, value_dim),
        **settings,
    )


def _with_dy(case: Case) -> Case:
    query, _, value = case.args
    return Case(normal(*query.shape[:-1], value.shape[-1]), *case.args, **case.kwargs)


def _hiding(*shape: int) -> Array:
    """A third of the keys, and all of them in the last row."""
    last_row = np.arange(shape[-2])[:, None] == shape[-2] - 1
    return Array(shape, lambda random: (random.random(shape) < 1 / 3) | last_row, BOOL)


def _window(queries: int, keys: int, start: int, end: int) -> Array:
    """Hides whole blocks and splits, before the visible keys and after them."""
    places = np.arange(keys) + np.zeros((queries, 1))
    return Array((queries, keys), lambda random: np.where((start <= places) & (places < end), -20, -np.inf))


def _flops(query: Array, key: Array, value: Array, score_products: int = 1, value_products: int = 1) -> int:
    pairs = math.prod(query.shape[:3]) * key.shape[2]
    return 2 * pairs * (score_products * query.shape[3] + value_products * value.shape[3])


def _scaled(n: int) -> Case:
    return _case((max(1, n // 8), n // 8 + 1), 8 * n, 8 * n, 64, 64)


# Heads fall into three programs on the GPU schedule: odd and narrow, usual, and wider than a task.
_SAMPLES = [
    _case((2, 2), 11, 5, 3, 5, attn_mask=_hiding(2, 11, 5), key_padding_mask=normal(2, 5), scale=0.7),
    _case((1, 1), 70, 67, 19, 6, is_causal=True, dropout_p=0.25),
    _case(
        (1, 4, 2), 10, 73, 3, 5, attn_mask=normal(4, 1, 73), is_causal=True, causal_offset=58, dropout_p=0.25
    ),
    _case(
        (2, 1), 9, 66, 36, 40, attn_mask=normal(2, 1, 9, 66), key_padding_mask=_hiding(2, 66), dropout_p=0.5
    ),
    _case((1, 1), 9, 6, 132, 136, is_causal=True),
    _case((1, 1), 9, 770, 3, 2, attn_mask=_window(9, 770, 390, 600)),
    _case((1, 1), 513, 3, 2, 3, attn_mask=normal(513, 1), is_causal=True),
    _case((1, 2), 9, 0, 3, 2),
    _case((0, 2), 9, 4, 3, 2),
]
# The kernel for decoding has a program for each number of rows, and for heads that are whole pieces.
_DECODING = [
    _case((2, 6, 2), 3, 37, 19, 6, attn_mask=_hiding(6, 3, 37), key_padding_mask=normal(2, 37), scale=0.7),
    _case((1, 3, 1), 2, 771, 3, 5, is_causal=True, causal_offset=769),
    _case((1, 1), 1, 770, 40, 24, attn_mask=_window(1, 770, 390, 600)),
    _case((1, 2), 7, 5, 3, 2, attn_mask=normal(7, 1), is_causal=True),
    _case((1, 2), 5, 0, 3, 2),
]
_BAD = [
    Bad(Case(normal(2, 3, 4), normal(2, 3, 4), normal(2, 3, 4)), "query must be (batch, heads"),
    Bad(Case(normal(1, 2, 3, 4), normal(1, 2, 5, 3), normal(1, 2, 5, 4)), "key must have shape (1, 2, 5, 4)"),
    Bad(
        Case(normal(1, 2, 3, 4), normal(1, 2, 5, 4), normal(1, 2, 6, 4)), "value must have shape (1, 2, 5, 4)"
    ),
    Bad(_case((1, 2), 3, 5, 4, 4, attn_mask=normal(5, 3)), "scores' shape (1, 2, 3, 5)"),
    Bad(_case((1, 2), 3, 5, 4, 4, key_padding_mask=normal(5)), "must have shape (1, 5)"),
    Bad(_case((1, 2), 3, 5, 4, 4, attn_mask=integers(3, 5, dtype=INT32)), "bool or float", DTypeError),
    Bad(_case((1, 2), 3, 5, 4, 4, dropout_p=1.5), "1.5"),
    Bad(Case(*_case((1, 4, 2), 3, 5, 4, 4).args), "pass enable_gqa=True"),
    Bad(_case((1, 4, 3), 3, 5, 4, 4), "the 4 heads of query must be a multiple of the 3"),
    Bad(_case((1, 2), 3, 5, 4, 4, causal_offset=2), "needs is_causal=True"),
    Bad(_case((1, 2), 3, 5, 4, 4, is_causal=True, causal_offset=-1), "at least 0, got -1"),
]

# For the check of a matrix instruction at first use: all three kernels, which chain its products.
MATRIX_CASE = _with_dy(_case((1, 1), 40, 37, 32, 24))

CHECKS = [
    Check(
        "attention",
        lambda *operands, **settings: _forward(*operands, **settings)[0],
        _reference,
        _SAMPLES,
        _scaled,
        _BAD,
        flops=lambda *operands, **settings: _flops(*operands),
    ),
    Check(
        "attention_decode",
        lambda *operands, **settings: _forward(*operands, **settings)[0],
        _reference,
        _DECODING,
        lambda n: _case((max(1, n // 8), 32, 8) if n > SMALL else (1, 4, 1), 1, 32 * n, 64, 64),
        flops=lambda *operands, **settings: _flops(*operands),
    ),
    # It needs the results of the forward pass, so that runs first, and its two products count too.
    Check(
        "attention_backward",
        _both_passes,
        _backward_reference,
        list(map(_with_dy, _SAMPLES)),
        lambda n: _with_dy(_scaled(n)),
        [Bad(Case(normal(3), *_case((1, 2), 3, 5, 3, 2).args), "dy must have shape (1, 2, 3, 2)")],
        flops=lambda dy, query, key, value, **settings: _flops(query, key, value, 4, 3),
    ),
]
