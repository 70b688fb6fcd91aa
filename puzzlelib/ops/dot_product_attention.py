"""Flash attention of (batch, heads, length, head_dim) Tensors."""

from typing import Any

from .. import kernels
from ..autograd import Context
from ..kernels.attention.passes import attend_backward
from ..opencl import Tensor, View
from ..opencl.shapes import contiguous_strides
from .operands import sum_to
from .record import operation


@operation(0, half_from=2, in_json=False)  # the mask, which is added to the scores, stays as it is
def dot_product_attention(
    ctx: Context, settings: dict[str, Any], mask: Tensor | None, *operands: Tensor
) -> Tensor:
    query, key, value = operands
    y, ctx.saved = kernels.attention(query, key, value, attn_mask=mask, **settings)
    ctx.operands, ctx.y, ctx.mask = operands, y, mask
    return y


@dot_product_attention.derivative
def _(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
    query, key, value = ctx.operands
    if not ctx.needs_input_grad[1]:
        return None, None, *kernels.attention_backward(dy, query, key, value, ctx.y, ctx.saved)
    gradients = query._new(), key._new(), value._new()
    operands = _dense(query), _dense(key), _dense(value)
    dscores, _ = attend_backward(
        _dense(dy), operands, _dense(ctx.y), ctx.saved, list(map(_dense, gradients)), (True, False)
    )
    assert dscores is not None
    return None, sum_to(dscores, ctx.mask.shape), *gradients


def _dense(x: Tensor) -> View:
    return View(x, x.shape, contiguous_strides(x.shape))
