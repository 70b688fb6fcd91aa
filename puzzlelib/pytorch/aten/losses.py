"""The losses that have operators of their own."""

import math
from typing import Any

import numpy as np
import torch

from ...errors import ArgumentError
from ...kernels.losses.cross_entropy import nll
from ...kernels.losses.ctc import ctc_backward, ctc_forward
from ...kernels.movement.indices import EXACT_IN_FLOAT
from ...kernels.pointwise.ranges import arange
from ...opencl import INT32, INT64, Tensor, compute_dtype, to_device, zeros
from ...opencl.shapes import broadcast_shapes
from ..arguments import as_dtype, expect_float
from ..fallback import decomposed
from ..formulas import Formula, Term, call, larger, where
from ..memory import Declined
from ..registry import on_their_tensors, operator

_REDUCTIONS = "none", "mean", "sum"
_AT_LABELS = Formula(
    lambda classes, labels, ignored, dy, divisor, weight: where(
        (classes == labels) & (labels != ignored), -weight * (dy / divisor), 0
    )
)


@operator("nll_loss_forward", "nll_loss2d_forward")
def nll_loss(x: Tensor, labels: Tensor, weight: Any, reduction: int, ignored: int) -> Any:
    scores, flat = (x._view((1, x.size)), labels.reshape(1)) if x.ndim == 1 else (x, labels)
    loss, saved = nll(scores, flat, weight=weight, ignore_index=ignored, reduction=_REDUCTIONS[reduction])
    total_weight = zeros((), x.dtype) if saved.divisor is None else saved.divisor._view(())
    return as_dtype(loss._view(()) if x.ndim == 1 else loss, x.dtype), as_dtype(total_weight, x.dtype)


@operator("nll_loss_backward", "nll_loss2d_backward")
def nll_loss_backward(dy: Tensor, x: Tensor, labels: Tensor, weight: Any, *rest: Any) -> Tensor:
    reduction, ignored, total_weight = rest
    shape = x.shape if x.ndim > 1 else (1, x.size)
    if shape[1] > EXACT_IN_FLOAT:
        raise Declined("too many classes")
    per_class, per_sample = (shape[1], *(1,) * len(shape[2:])), (shape[0], 1, *shape[2:])
    return _AT_LABELS.on(
        x.dtype,
        arange(shape[1], dtype=INT32)._view(per_class),
        labels._view(per_sample),
        ignored,
        dy if reduction else dy._view(per_sample),
        total_weight if _REDUCTIONS[reduction] == "mean" else 1,
        1 if weight is None else weight._view(per_class),
    )._view(x.shape)


def _loss(formula: Formula, reduction: int, x: Tensor, *others: Any) -> Tensor:
    """The terms are rounded only if they are the result."""
    dtype = expect_float(x).dtype
    if any(isinstance(each, Tensor) and each.dtype != dtype for each in others):
        raise Declined("mixed types")
    terms = formula.on(compute_dtype(dtype) if reduction else dtype, x, *others)
    return as_dtype(terms.mean() if reduction == 1 else terms.sum() if reduction else terms, dtype)


def _loss_backward(
    formula: Formula, reduction: int, dy: Tensor, x: Tensor, target: Tensor, *others: Any
) -> Tensor:
    count = math.prod(broadcast_shapes(x.shape, target.shape)) if reduction == 1 else 1
    return formula.on(x.dtype, dy, 1 / max(count, 1), x, target, *others)


def _huber(x: Term, target: Term, knee: Term, divisor: Term) -> Term:
    """Smooth L1 is Huber's loss over its knee, and L1 if that is 0."""
    gap = abs(x - target)
    return where(gap < knee, gap * gap / 2 / divisor, (gap - knee / 2) * where(divisor == knee, 1, knee))


def _huber_backward(dy: Term, share: Term, x: Term, target: Term, knee: Term, divisor: Term) -> Term:
    gap, most = x - target, where(divisor == knee, 1, knee)
    return dy * share * where(gap <= -knee, -most, where(gap >= knee, most, gap / divisor))


def _binary(x: Term, target: Term, weight: Term) -> Term:
    return weight * ((target - 1) * larger(call("log1p", -x), -100) - target * larger(call("log", x), -100))


def _logistic(x: Term, target: Term, weight: Term, of_positives: Term) -> Term:
    return weight * ((1 - target) * x + (1 + (of_positives - 1) * target) * call("log_one_plus_exp", -x))


_SQUARED_GAP = Formula(lambda a, b: (a - b) * (a - b))
_SCALED_GAP = Formula(lambda dy, share, a, b: 2 * share * (a - b) * dy)
_HUBER, _HUBER_BACKWARD = Formula(_huber), Formula(_huber_backward)
_BINARY, _LOGISTIC = Formula(_binary), Formula(_logistic)
_BINARY_BACKWARD = Formula(
    lambda dy, share, x, target, weight: dy * share * weight * (x - target) / larger(x * (1 - x), 1e-12)
)


@operator("mse_loss")
def mse_loss(x: Tensor, target: Tensor, reduction: int = 1) -> Tensor:
    return _loss(_SQUARED_GAP, reduction, x, target)


@operator("mse_loss_backward")
def mse_loss_backward(dy: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _loss_backward(_SCALED_GAP, reduction, dy, x, target)


@operator("smooth_l1_loss")
def smooth_l1_loss(x: Tensor, target: Tensor, reduction: int = 1, beta: float = 1.0) -> Tensor:
    if not beta >= 0:
        raise ArgumentError("beta is negative")
    return _loss(_HUBER, reduction, x, target, beta, beta)


@operator("smooth_l1_loss_backward")
def smooth_l1_loss_backward(dy: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    return _loss_backward(_HUBER_BACKWARD, reduction, dy, x, target, beta, beta)


@operator("huber_loss")
def huber_loss(x: Tensor, target: Tensor, reduction: int = 1, delta: float = 1.0) -> Tensor:
    if not delta > 0:
        raise ArgumentError("delta must be above 0")
    return _loss(_HUBER, reduction, x, target, delta, 1.0)


@operator("huber_loss_backward")
def huber_loss_backward(dy: Tensor, x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    return _loss_backward(_HUBER_BACKWARD, reduction, dy, x, target, delta, 1.0)


def _or_one(weight: Tensor | None, x: Tensor) -> Any:
    if weight is not None and broadcast_shapes(weight.shape, x.shape) != x.shape:
        raise ArgumentError(f"weights of shape {weight.shape} do not broadcast to {x.shape}")
    return 1 if weight is None else weight


@operator("binary_cross_entropy")
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Any = None, reduction: int = 1) -> Tensor:
    """An x outside 0 to 1 gives NaN."""
    return _loss(_BINARY, reduction, x, target.reshape(x.shape), _or_one(weight, x))


@operator("binary_cross_entropy_backward")
def binary_cross_entropy_backward(
    dy: Tensor, x: Tensor, target: Tensor, weight: Any = None, reduction: int = 1
) -> Tensor:
    return _loss_backward(_BINARY_BACKWARD, reduction, dy, x, target.reshape(x.shape), _or_one(weight, x))


@operator("binary_cross_entropy_with_logits")
def logistic_loss(
    x: Tensor, target: Tensor, weight: Any = None, of_positives: Any = None, reduction: int = 1
) -> Tensor:
    return _loss(_LOGISTIC, reduction, x, target, _or_one(weight, x), _or_one(of_positives, x))


# PyTorch gives the gradient as it would be before a log_softmax, which leaves it so.
_AS_OF_LOGITS = Formula(lambda dx, x, total: where(total == 0, dx, dx - call("exp", x) * total))


def _ctc(
    x: Tensor, targets: Tensor, lengths: Any, blank: int, zero_infinity: bool, for_backward: bool
) -> Any:
    lengths = [each if isinstance(each, Tensor) else to_device(np.array(each, INT64)) for each in lengths]
    frames, labels = lengths
    return ctc_forward(x, targets, frames, labels, blank, "none", zero_infinity, for_backward=for_backward)


@operator("_ctc_loss")
def ctc_loss(
    x: Tensor, targets: Tensor, frames: Any, labels: Any, blank: int = 0, zero_infinity: bool = False
) -> Any:
    """Its caller zeroes the infinities. The table of paths stays empty: the backward pass makes its own."""
    loss, _ = _ctc(x, targets, (frames, labels), blank, False, False)
    return loss, x._new((x.shape[1], x.shape[0], 0))


@operator("_ctc_loss_backward")
def ctc_loss_backward(dy: Tensor, x: Tensor, targets: Tensor, *rest: Any) -> Tensor:
    *lengths, _, _, blank, zero_infinity = (*rest, False)[:6]
    dx = ctc_backward(dy, x, _ctc(x, targets, lengths, blank, zero_infinity, True)[1])
    return _AS_OF_LOGITS.on(x.dtype, dx, x, dx.sum(2, True))


@on_their_tensors("multilabel_margin_loss_forward")
def multilabel_margin_loss(x: Any, target: Any, reduction: int) -> Any:
    """The decomposition gives a single sample's loss an axis."""
    loss, is_target = decomposed(torch.ops.aten.multilabel_margin_loss_forward.default, x, target, reduction)
    return loss.view(()) if x.ndim < 2 else loss, is_target
