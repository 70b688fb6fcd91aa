"""The losses that have operators of their own."""

from typing import Any

from ...kernels.losses.cross_entropy import nll
from ...kernels.movement.indices import EXACT_IN_FLOAT
from ...kernels.pointwise.ranges import arange
from ...opencl import INT32, Tensor, compute_dtype, zeros
from ..arguments import as_dtype, expect_float
from ..formulas import Formula, where
from ..memory import Declined
from ..registry import operator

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


_SQUARED_GAP = Formula(lambda a, b: (a - b) * (a - b))
_SCALED_GAP = Formula(lambda dy, a, b, factor: factor * (a - b) * dy)


@operator("mse_loss")
def mse_loss(x: Tensor, target: Tensor, reduction: int = 1) -> Tensor:
    dtype = expect_float(x).dtype
    if target.dtype != dtype:
        raise Declined("mixed types")
    terms = _SQUARED_GAP.on(compute_dtype(dtype) if reduction else dtype, x, target)
    return as_dtype(terms.mean() if reduction == 1 else terms.sum() if reduction else terms, dtype)


@operator("mse_loss_backward")
def mse_loss_backward(dy: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _SCALED_GAP.on(x.dtype, dy, x, target, 2 / max(x.size, 1) if reduction == 1 else 2.0)
