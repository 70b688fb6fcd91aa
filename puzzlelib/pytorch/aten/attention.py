"""scaled_dot_product_attention, as a pair of operators of our own on flash attention."""

import math
from typing import Any

import torch

from ...errors import GradientError
from ...kernels.attention.passes import Saved, attend, attend_backward, in_place, settings_for
from ...kernels.pointwise.random import Stream
from ...opencl import BOOL, Tensor, View, compute_dtype
from ...opencl.lazy_copies import view_of
from ...ops.operands import sum_to
from ..arguments import as_dtype
from ..bridge import needs_other_rules
from ..device import KEY
from ..formulas import Formula, where
from ..memory import Declined, our_dtype
from ..registry import ATEN, OWN, adapted
from ..streams import unknown_stream

_ARGUMENTS = (
    "Tensor query, Tensor key, Tensor value, Tensor? mask, float dropout_p, bool is_causal, float? scale"
)
OWN.define(f"attention({_ARGUMENTS}) -> (Tensor, Tensor, Tensor)", tags=torch.Tag.nondeterministic_seeded)
OWN.define(
    f"attention_backward(Tensor dy, Tensor y, Tensor statistics, Tensor stream, {_ARGUMENTS}, bool of_mask) "
    "-> (Tensor, Tensor, Tensor, Tensor?)"
)
_attention, _attention_backward = (
    torch.ops.puzzlelib.attention.default,
    torch.ops.puzzlelib.attention_backward.default,
)

_ADDITIVE = Formula(lambda takes_part: where(takes_part, 0, -math.inf))


def _masks(mask: Tensor | None, like: Tensor) -> tuple[Tensor | None, None]:
    if mask is not None and mask.dtype == BOOL:
        mask = _ADDITIVE.on(compute_dtype(like.dtype), mask)
    return mask, None


def _laid_out_as(x: View, columns: int) -> View:
    """New heads. Where those of x lie side by side, as a projection leaves them, so do these."""
    batch, heads, rows, _ = x.shape
    result = x.tensor._new((batch, heads, rows, columns))
    if x.strides[1] >= x.strides[2]:
        return view_of(result)
    return View(result, result.shape, (rows * heads * columns, columns, heads * columns, 1))


def _forward(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *settings: Any) -> Any:
    operands = in_place(query), in_place(key), in_place(value)
    y = _laid_out_as(operands[0], value.shape[3])
    saved = attend(operands, y, _masks(mask, query), *settings)
    return y, saved.statistics, saved.settings.stream


def _backward(dy: Tensor, y: Tensor, statistics: Tensor, stream: Stream, *arguments: Any) -> Any:
    query, key, value, mask, dropout_p, is_causal, scale, of_mask = arguments
    operands = in_place(query), in_place(key), in_place(value)
    settings = settings_for(operands, _masks(mask, query), dropout_p, is_causal, scale)._replace(
        stream=stream
    )
    gradients = [_laid_out_as(each, each.shape[3]) for each in operands]
    saved = Saved(statistics, settings)
    dscores, _ = attend_backward(in_place(dy), operands, in_place(y), saved, gradients, (of_mask, False))
    return *gradients, None if dscores is None else as_dtype(sum_to(dscores, mask.shape), mask.dtype)


OWN.impl("attention", adapted(_forward), KEY)
OWN.impl("attention_backward", adapted(_backward), KEY)


def _empty_heads(x: torch.Tensor, columns: int) -> torch.Tensor:
    batch, heads, rows, _ = x.shape
    if x.stride(1) >= x.stride(2):
        return x.new_empty(batch, heads, rows, columns)
    return x.new_empty(batch, rows, heads, columns).transpose(1, 2)


@torch.library.register_fake(_attention, lib=OWN)
def _(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *others: Any) -> Any:
    statistics = query.new_empty(2, *query.shape[:3], dtype=torch.promote_types(query.dtype, torch.float32))
    return _empty_heads(query, value.shape[3]), statistics, unknown_stream()


@torch.library.register_fake(_attention_backward, lib=OWN)
def _(*args: Any) -> Any:
    *operands, mask = args[4:8]
    return *(_empty_heads(x, x.shape[3]) for x in operands), mask.new_empty(mask.shape) if args[-1] else None


def _keep(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*output, *inputs[:4])
    ctx.settings = inputs[4:]
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, dy: torch.Tensor | None, *_: None) -> Any:
    if dy is None:
        return (None,) * 7
    return (
        *_attention_backward(dy, *ctx.saved_tensors, *ctx.settings, ctx.needs_input_grad[3]),
        None,
        None,
        None,
    )


def _refuse(ctx: Any, *_: Any) -> Any:
    raise GradientError(
        "flash attention has no second derivative. Call it within "
        "torch.nn.attention.sdpa_kernel(SDPBackend.MATH), as on CUDA"
    )


torch.library.register_autograd(_attention, _gradients, setup_context=_keep, lib=OWN)
torch.library.register_autograd(_attention_backward, _refuse, lib=OWN)


def _fits(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: Any, enable_gqa: bool) -> bool:
    """All else is left to PyTorch's formula, and to its checks."""
    if not (query.ndim == key.ndim == value.ndim == 4 and query.dtype == key.dtype == value.dtype):
        return False
    try:
        our_dtype(query.dtype)
    except Declined:
        return False
    (batch, heads, _, width), key_heads = query.shape, key.shape[1]
    return bool(
        query.is_floating_point()
        and query.numel() * key.numel() * value.numel() != 0
        and (batch, width) == (key.shape[0], key.shape[3])
        and key.shape[:3] == value.shape[:3]
        and (heads % key_heads == 0 if enable_gqa else heads == key_heads)
        and (mask is None or (mask.ndim <= 4 and mask.dtype in (torch.bool, torch.float32, query.dtype)))
    )


def scaled_dot_product_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    operands, backends = (query, key, value), torch.backends.cuda
    is_wanted = backends.flash_sdp_enabled() or backends.mem_efficient_sdp_enabled()  # see sdpa_kernel
    if is_wanted and not needs_other_rules() and _fits(*operands, attn_mask, enable_gqa):
        return _attention(*operands, attn_mask, dropout_p, is_causal, scale)[0]
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, 0.0, -math.inf).to(query.dtype)
    formula = torch.ops.aten._scaled_dot_product_attention_math
    return formula(*operands, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)[0]


for _key in KEY, f"Autograd{KEY}":
    ATEN.impl("scaled_dot_product_attention", scaled_dot_product_attention, _key)
