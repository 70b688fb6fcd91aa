"""Normalisation."""

from typing import Any, TypeAlias

from .. import dispatch, kernels
from ..autograd import Context
from ..kernels.norms import response_norm
from ..kernels.norms.response_norm import Mode, Response
from ..opencl import Tensor
from ..opencl.shapes import Shape
from .record import Op, operation

_Optional: TypeAlias = Tensor | None
_Gradients: TypeAlias = tuple[Tensor | None, ...]


@operation(operands=5)
def batch_norm(
    ctx: Context,
    x: Tensor,
    weight: _Optional,
    bias: _Optional,
    running_mean: _Optional = None,
    running_var: _Optional = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    y, *statistics = dispatch.batch_norm(x, running_mean, running_var, weight, bias, training, momentum, eps)
    ctx.saved = x, *statistics, weight, training
    return y


@batch_norm.derivative
def _(ctx: Context, dy: Tensor) -> _Gradients:
    return dispatch.batch_norm_backward(dy, *ctx.saved)


@operation(in_json=False)
def instance_norm(
    ctx: Context, x: Tensor, weight: _Optional, bias: _Optional, running: Any, momentum: float, eps: float
) -> Tensor:
    y, *statistics = dispatch.instance_norm(x, running[0], running[1], weight, bias, momentum, eps)
    ctx.saved = x, *statistics, weight if ctx.needs_input_grad[0] else None
    return y


@instance_norm.derivative
def _(ctx: Context, dy: Tensor) -> _Gradients:
    x, mean, inverse_std, weight = ctx.saved
    return dispatch.instance_norm_backward(dy, x, mean, inverse_std, weight, ctx.needs_input_grad[:3])


@operation(operands=3)
def group_norm(
    ctx: Context, x: Tensor, weight: _Optional, bias: _Optional, num_groups: int, eps: float = 1e-5
) -> Tensor:
    y, *statistics = kernels.group_norm(x, num_groups, weight, bias, eps)
    ctx.saved = x, *statistics, weight if ctx.needs_input_grad[0] else None
    return y


@group_norm.derivative
def _(ctx: Context, dy: Tensor) -> _Gradients:
    x, mean, inverse_std, weight = ctx.saved
    return kernels.group_norm_backward(dy, x, mean, inverse_std, weight, ctx.needs_input_grad[:3])


@operation(operands=3)
def layer_norm(
    ctx: Context, x: Tensor, weight: _Optional, bias: _Optional, normalized_shape: Shape, eps: float = 1e-5
) -> Tensor:
    y, *statistics = kernels.layer_norm(x, normalized_shape, weight, bias, eps)
    ctx.saved = x, *statistics, weight if ctx.needs_input_grad[0] else None
    return y


@layer_norm.derivative
def _(ctx: Context, dy: Tensor) -> _Gradients:
    x, mean, inverse_std, weight = ctx.saved
    return kernels.layer_norm_backward(dy, x, mean, inverse_std, weight, ctx.needs_input_grad[:3])


@operation(operands=2)
def rms_norm(
    ctx: Context, x: Tensor, weight: _Optional, normalized_shape: Shape, eps: float | None = None
) -> Tensor:
    y, inverse_rms = kernels.rms_norm(x, normalized_shape, weight, eps)
    ctx.saved = x, inverse_rms, weight if ctx.needs_input_grad[0] else None
    return y


@rms_norm.derivative
def _(ctx: Context, dy: Tensor) -> _Gradients:
    x, inverse_rms, weight = ctx.saved
    return kernels.rms_norm_backward(dy, x, inverse_rms, weight, ctx.needs_input_grad[:2])


@operation(in_json=False)
def lrn(ctx: Context, x: Tensor, size: int, response: Response, mode: Mode, lead: int | None) -> Tensor:
    y, scale = dispatch.lrn(x, size, *response, mode, lead, with_scale=ctx.needs_input_grad[0])
    ctx.saved = x, scale, size, response.alpha, response.beta, mode, lead
    return y


@operation(in_json=False)
def lcn(ctx: Context, x: Tensor, size: int, response: Response, include_pad: bool) -> Tensor:
    y, *statistics = response_norm.lcn(
        x, size, response, include_pad, with_statistics=ctx.needs_input_grad[0]
    )
    ctx.saved = x, *statistics, size, response, include_pad
    return y


lrn.derivative(lambda ctx, dy: dispatch.lrn_backward(dy, *ctx.saved))
lcn.derivative(lambda ctx, dy: response_norm.lcn_backward(dy, *ctx.saved))
subtract_mean = Op("subtract_mean", response_norm.subtract_mean, {"x": response_norm.subtract_mean_backward})
