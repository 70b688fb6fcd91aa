"""What the costs stand on."""

import math
from typing import Any

from .. import kernels
from ..autograd import Context
from ..autograd.higher_order import PastCall
from ..autograd.precision import at_least_float32
from ..kernels.losses.cost_pass import Comparison, Formula, compare
from ..kernels.losses.cross_entropy import Saved, nll, nll_backward, probabilities_backward
from ..kernels.losses.ctc import ctc_backward, ctc_forward
from ..kernels.pointwise.ranges import arange
from ..kernels.reducing.distance import distance, distance_backward
from ..opencl import Tensor, is_float
from .operands import sum_to
from .pointwise.arithmetic import where
from .pointwise.functions import softplus
from .record import Op, operation
from .reducing import log_softmax, softmax


def _of_each_sample(dy: Tensor, scores: Tensor, saved: Saved) -> Tensor:
    """The gradient of each one's loss, to broadcast over its classes."""
    dy = at_least_float32(dy)
    return dy.reshape(scores.shape[0], 1, *scores.shape[2:]) if saved.divisor is None else dy / saved.divisor


def _recorded_scores_backward(dy: Tensor, scores: Tensor, labels: Tensor, saved: Saved) -> Tensor:
    probabilities, classes = softmax(at_least_float32(scores), 1), scores.shape[1]
    target, scale = labels, _of_each_sample(dy, scores, saved)
    if not is_float(labels.dtype):
        assert saved.softmax_factor is not None  # which is 0 for a sample that is ignored
        labels = labels.reshape(scores.shape[0], 1, *scores.shape[2:])
        target = labels == arange(classes, driver=labels.driver).reshape(classes, *(1,) * (scores.ndim - 2))
        scale = where(saved.softmax_factor.reshape(labels.shape) == 0, 0, scale)
    target = target.astype(probabilities.dtype) * (1 - saved.smoothing) + saved.smoothing / max(classes, 1)
    target = target if saved.class_weight is None else target * saved.class_weight
    return scale * (probabilities * target.sum(1, keepdims=True) - target)


def _recorded_labels_backward(dy: Tensor, scores: Tensor, saved: Saved) -> Tensor:
    terms = log_softmax(at_least_float32(scores), 1) * (saved.smoothing - 1)
    return _of_each_sample(dy, scores, saved) * (
        terms if saved.class_weight is None else terms * saved.class_weight
    )


cross_entropy = Op(
    "cross_entropy",
    lambda scores, labels, settings: kernels.cross_entropy(scores, labels, **settings),
    {
        "scores": kernels.cross_entropy_backward,
        "labels": lambda dy, scores, saved: probabilities_backward(dy, scores, saved),
    },
    extras=["saved"],
    create_graph={"scores": _recorded_scores_backward, "labels": _recorded_labels_backward},
    in_json=False,
)
nll_loss = Op(
    "nll_loss",
    lambda log_probs, labels, settings: nll(log_probs, labels, **settings),
    {"log_probs": lambda dy, input_shape, labels, saved: nll_backward(dy, input_shape, labels, saved)},
    extras=["saved"],
    create_graph="linear",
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


@pointwise_loss.recorded_derivative
def _(call: PastCall, dloss: Tensor) -> list[Tensor | None]:
    how, x, target = call.ctx.how, call.argument(1, call.ctx.x), call.argument(2, call.ctx.target)
    count = {"mean": x.size, "batchmean": math.prod(x.shape[:1])}.get(how.reduction, 1)
    scale = at_least_float32(dloss) / count
    scale = scale if how.weight is None else scale * how.weight.detach()
    slopes = _slopes(how, at_least_float32(x), target if target is None else at_least_float32(target))
    wanted = call.ctx.needs_input_grad[1:]
    return [None, *(scale * slope if own else None for slope, own in zip(slopes, wanted, strict=True))]


def _slopes(how: Comparison, x: Tensor, target: Any) -> tuple[Any, Any]:
    """Of each term without its weight, by x and by the target: cost_formulas.cl in operations."""
    dx: Tensor | None
    if how.formula == Formula.LOGISTIC:
        weight = 1 if how.positive_weight is None else how.positive_weight.detach()
        dx = (1 - target) * x.sigmoid() - weight * target * (-x).sigmoid()
        return dx, weight * softplus(-x, 1, math.inf) - softplus(x, 1, math.inf)
    if how.formula == Formula.DIVERGENCE:
        probability = target.exp() if how.setting else target
        is_free = probability == 0
        gap = (target if how.setting else where(is_free, 1, target).log()) - x
        slope = where(is_free, 0, gap + 1)
        return -probability, probability * slope if how.setting else slope
    if how.formula == Formula.SQUARE:
        dx = 2 * (x - target)
    elif how.formula == Formula.SMOOTH_L1 and how.setting:
        dx = ((x - target) / how.setting).clip(-1, 1)
    else:  # the slope is constant in pieces, or for a squared hinge twice the shortfall
        terms, fixed = how._replace(reduction="none", weight=None), x.detach()
        other = None if target is None else target.detach()
        dx = compare(terms, fixed, other, dloss=x._new().fill(1), gradients=(True, False)).dx
        assert dx is not None
        if how.formula == Formula.ONE_VERSUS_REST and how.setting:
            dx = dx + where(dx == 0, 0, 2 * (x - fixed))
    return dx, -dx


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
