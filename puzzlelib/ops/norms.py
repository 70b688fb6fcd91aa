"""Normalisation."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from .. import dispatch, kernels
from ..autograd import Context
from ..autograd.higher_order import PastCall
from ..autograd.precision import at_least_float32
from ..kernels.norms import response_norm
from ..kernels.norms.response_norm import Mode, Response
from ..kernels.reducing.reductions import reduced_shape
from ..opencl import Shape, Tensor
from ..opencl.dispatch_cache import cached
from .higher_order import recorded_sum_to
from .record import Op, operation

_Optional: TypeAlias = Tensor | None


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


def _norm(
    name: str, operands: str, launcher: Callable[..., Any], backward: Callable[..., Any], **facts: Any
) -> Op:
    """One whose launcher also gives its statistics, and whose gradients come from one pass."""

    def forward(ctx: Context, x: Tensor, weight: _Optional, *others: Any) -> Any:
        y, *statistics = launcher(x, weight, *others)
        ctx.saved = x, *statistics, weight if ctx.needs_input_grad[0] else None
        return y

    op = Op(name, launcher, dict.fromkeys(operands.split()), forward=forward, **facts)
    op.derivative(lambda ctx, dy: backward(dy, *ctx.saved, ctx.needs_input_grad[: len(op.operands)]))
    return op


instance_norm = _norm(
    "instance_norm",
    "x weight bias",
    lambda x, weight, bias, running, *others: dispatch.instance_norm(
        x, running[0], running[1], weight, bias, *others
    ),
    dispatch.instance_norm_backward,
    in_json=False,
)
group_norm = _norm(
    "group_norm",
    "x weight bias",
    lambda x, weight, bias, num_groups, eps=1e-5: kernels.group_norm(x, num_groups, weight, bias, eps),
    kernels.group_norm_backward,
)
layer_norm = _norm(
    "layer_norm",
    "x weight bias",
    cached(
        lambda x, weight, bias, normalized_shape, eps=1e-5: kernels.layer_norm(
            x, normalized_shape, weight, bias, eps
        )
    ),
    kernels.layer_norm_backward,
)
rms_norm = _norm(
    "rms_norm",
    "x weight",
    cached(lambda x, weight, normalized_shape, eps=None: kernels.rms_norm(x, normalized_shape, weight, eps)),
    kernels.rms_norm_backward,
)


def _recorded_gradients(
    call: PastCall,
    dy: Tensor,
    layout: Shape,  # in which x is seen
    axes: tuple[int, ...],  # of that, which the statistics are over
    parameters: Shape,  # their shape beside it
    saved: tuple[Any, ...],
    are_fixed: bool = False,  # the statistics
) -> list[_Optional]:
    """Those of x, the weight and the bias. Without a mean among what is `saved`, x is not centered."""
    (x, *mean, scale, weight), statistics = saved, reduced_shape(layout, axes, keepdims=True)
    x, dy = (at_least_float32(each).reshape(layout) for each in (call.argument(0, x), dy))
    scale, wanted = scale.reshape(statistics), call.ctx.needs_input_grad
    if mean:
        x = x - (mean[0].reshape(statistics) if are_fixed else x.mean(axes, keepdims=True))
    if not are_fixed:
        # This is 1 / sqrt(variance + eps) as a function of x, with the eps that the saved value implies.
        variance = (x * x).mean(axes, keepdims=True)
        scale = scale * (1 + scale * (scale * (variance - variance.detach()))).rsqrt()
    normalized, dx = x * scale, None
    if wanted[0]:
        dx = scaled = dy if weight is None else dy * call.argument(1, weight).reshape(parameters)
        if not are_fixed:
            dx = dx - normalized * (scaled * normalized).mean(axes, keepdims=True)
            dx = dx - scaled.mean(axes, keepdims=True) if mean else dx
        dx = dx * scale
    dweight = recorded_sum_to(dy * normalized, parameters) if wanted[1] else None
    dbias = recorded_sum_to(dy, parameters) if wanted[2] else None
    gradients = zip((dx, dweight, dbias), call.record.inputs, strict=False)
    return [None if each is None or slot is None else each.reshape(slot.shape) for each, slot in gradients]


@batch_norm.recorded_derivative
def _(call: PastCall, dy: Tensor) -> list[_Optional]:
    layout, (*saved, training) = (*dy.shape[:2], math.prod(dy.shape[2:])), call.ctx.saved
    return _recorded_gradients(call, dy, layout, (0, 2), (layout[1], 1), tuple(saved), not training)


@group_norm.recorded_derivative
@instance_norm.recorded_derivative
def _(call: PastCall, dy: Tensor) -> list[_Optional]:
    groups = call.ctx.saved[-2].shape[1]
    layout = dy.shape[0], groups, dy.shape[1] // groups, math.prod(dy.shape[2:])
    return _recorded_gradients(call, dy, layout, (2, 3), (*layout[1:3], 1), call.ctx.saved)


@layer_norm.recorded_derivative
@rms_norm.recorded_derivative
def _(call: PastCall, dy: Tensor) -> list[_Optional]:
    rows = call.ctx.saved[-2].shape
    layout = math.prod(rows), math.prod(dy.shape[len(rows) :])
    return _recorded_gradients(call, dy, layout, (1,), layout[1:], call.ctx.saved)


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


batch_norm.derivative(lambda ctx, dy: dispatch.batch_norm_backward(dy, *ctx.saved))
lrn.derivative(lambda ctx, dy: dispatch.lrn_backward(dy, *ctx.saved))
lcn.derivative(lambda ctx, dy: response_norm.lcn_backward(dy, *ctx.saved))
subtract_mean = Op("subtract_mean", response_norm.subtract_mean, {"x": response_norm.subtract_mean_backward})
