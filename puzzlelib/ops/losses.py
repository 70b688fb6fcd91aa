"""What the costs stand on."""

from typing import Any

from .. import kernels
from ..autograd import Context
from ..kernels.losses.cost_pass import Comparison, compare
from ..kernels.losses.cross_entropy import nll, nll_backward, probabilities_backward
from ..kernels.losses.ctc import ctc_backward, ctc_forward
from ..kernels.reducing.distance import distance, distance_backward
from ..opencl import Tensor
from .operands import sum_to
from .record import Op, operation

cross_entropy = Op(
    "cross_entropy",
    lambda scores, labels, settings: kernels.cross_entropy(scores, labels, **settings),
    {
        "scores": kernels.cross_entropy_backward,
        "labels": lambda dy, scores, saved: probabilities_backward(dy, scores, saved),
    },
    extras=["saved"],
    in_json=False,
)
nll_loss = Op(
    "nll_loss",
    lambda log_probs, labels, settings: nll(log_probs, labels, **settings),
    {"log_probs": lambda dy, input_shape, labels, saved: nll_backward(dy, input_shape, labels, saved)},
    extras=["saved"],
    in_json=False,
)


@operation(in_json=False)
def ctc_loss(ctx: Context, log_probs: Tensor, *arguments: Any) -> Tensor:
    loss, ctx.saved = ctc_forward(log_probs, *arguments, for_backward=ctx.needs_input_grad[0])
    ctx.log_probs = log_probs
    return loss


ctc_loss.derivative(lambda ctx, dloss: ctc_backward(dloss, ctx.log_probs, ctx.saved))


@operation(in_json=False)
def pointwise_loss(ctx: Context, how: Comparison, x: Tensor, target: Tensor | None) -> Tensor | None:
    ctx.how, ctx.x, ctx.target = how, x, target
    return compare(how, x, target).loss


@pointwise_loss.derivative
def _(ctx: Context, dloss: Tensor) -> tuple[Tensor | None, ...]:
    _, of_x, of_target = ctx.needs_input_grad
    return compare(ctx.how, ctx.x, ctx.target, dloss=dloss, gradients=(of_x, of_target))


@operation(operands=2, in_json=False)
def pairwise_distance(ctx: Context, a: Tensor, b: Tensor, *settings: Any) -> Tensor:
    y = distance(a, b, *settings)
    ctx.y, ctx.a, ctx.b, ctx.settings = y, a, b, settings
    return y


@pairwise_distance.derivative
def _(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
    gradient, wanted = distance_backward(dy, ctx.y, ctx.a, ctx.b, *ctx.settings), ctx.needs_input_grad
    return (
        sum_to(gradient, ctx.a.shape) if wanted[0] else None,
        -sum_to(gradient, ctx.b.shape) if wanted[1] else None,
    )
