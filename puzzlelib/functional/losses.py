"""Losses. `size_average` and `reduce`, which PyTorch has deprecated, only keep their places.

Under `autocast` they compute in float32, to which their targets are then converted too.
"""

import math
from numbers import Real
from typing import Any

import numpy as np

from ..autograd.precision import widened
from ..errors import ArgumentError
from ..kernels.launch import expect_floats, expect_tensor
from ..kernels.losses.arguments import check_reduction
from ..kernels.losses.cost_pass import Comparison, Formula
from ..kernels.losses.costs import check_beta
from ..opencl import Tensor
from ..opencl.shapes import as_integers
from ..ops import losses
from ..ops.pointwise.arithmetic import clip, minimum
from ..ops.record import Op
from .arguments import as_type, refuse
from .targets import Values, as_weights, beside, binary_labels, class_labels, integers, sequence_labels

_USE_REDUCTION = "pass reduction='mean', 'sum' or 'none'"
_WEIGH_TERMS = "multiply the result of reduction='none'"


def cross_entropy(
    input: Tensor,
    target: Values,
    weight: Values | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`costs.CrossEntropyLoss` of (batch, classes, ...) scores. `size_average` and `reduce` are refused."""
    refuse(_USE_REDUCTION, size_average=size_average, reduce=reduce)
    settings = {"reduction": reduction, "label_smoothing": label_smoothing}
    return _of_classes(losses.cross_entropy, input, target, weight, ignore_index, settings)


def nll_loss(
    input: Tensor,
    target: Values,
    weight: Values | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
) -> Tensor:
    """As `cross_entropy` with integer labels, for scores that have been through `log_softmax`."""
    refuse(_USE_REDUCTION, size_average=size_average, reduce=reduce)
    return _of_classes(losses.nll_loss, input, target, weight, ignore_index, {"reduction": reduction})


def _of_classes(
    op: Op, scores: Tensor, labels: Values, weight: Values | None, ignore_index: int, settings: dict[str, Any]
) -> Tensor:
    expect_tensor("scores", scores)
    scores, (ignored,) = widened(scores), as_integers([ignore_index], "ignore_index")
    settings |= {"weight": as_weights(scores, weight), "ignore_index": ignored}
    batch = scores[None] if scores.ndim == 1 else scores
    labels = class_labels(batch, labels, ignored)
    if batch is scores:
        return op(scores, labels, settings)
    return op(batch, labels[None], settings).reshape(())


def ctc_loss(
    log_probs: Tensor,
    targets: Values,
    input_lengths: Values,
    target_lengths: Values,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """`costs.CTCLoss` of (frames, batch, classes) logarithms of probabilities."""
    expect_floats(log_probs=log_probs)
    log_probs = widened(log_probs)
    labels = sequence_labels(log_probs, targets, target_lengths, blank)
    lengths = integers(input_lengths, log_probs), integers(target_lengths, log_probs)
    settings = blank, reduction, zero_infinity
    if log_probs.ndim != 2:
        return losses.ctc_loss(log_probs, labels, *lengths, *settings)
    batch = log_probs.reshape(log_probs.shape[0], 1, log_probs.shape[1])
    return losses.ctc_loss(batch, labels, *(each.reshape(-1) for each in lengths), *settings).reshape(())


def mse_loss(
    input: Tensor,
    target: Values,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    weight: None = None,
) -> Tensor:
    """(input − target)², for a target of the input's shape. `weight` is refused."""
    refuse(_USE_REDUCTION, size_average=size_average, reduce=reduce)
    refuse(_WEIGH_TERMS, weight=weight)
    return _of_elements(Comparison(Formula.SQUARE, reduction), input, target)


def l1_loss(
    input: Tensor,
    target: Values,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    weight: None = None,
) -> Tensor:
    """|input − target|, for a target of the input's shape. `weight` is refused."""
    refuse(_USE_REDUCTION, size_average=size_average, reduce=reduce)
    refuse(_WEIGH_TERMS, weight=weight)
    return _of_elements(Comparison(Formula.SMOOTH_L1, reduction), input, target)


def smooth_l1_loss(
    input: Tensor,
    target: Values,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """With d = |input − target|: d² / (2 · beta) below `beta`, and d − beta / 2 from there on."""
    refuse(_USE_REDUCTION, size_average=size_average, reduce=reduce)
    check_beta(beta)
    return _of_elements(Comparison(Formula.SMOOTH_L1, reduction, beta), input, target)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Values,
    weight: Values | None = None,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    pos_weight: Values | None = None,
) -> Tensor:
    """−weight · (pos_weight · t · log sigmoid(x) + (1 − t) · log sigmoid(−x)). Both weights broadcast."""
    refuse(_USE_REDUCTION, size_average=size_average, reduce=reduce)
    expect_tensor("output", input)
    weights = as_weights(input, weight), as_weights(input, pos_weight)
    return _of_elements(Comparison(Formula.LOGISTIC, reduction, 0, None, *weights), input, target)


def kl_div(
    input: Tensor,
    target: Values,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """t · (log t − input), for an input of log-probabilities. With `log_target`, t comes as log t.

    The reduction "batchmean" gives the divergence for each sample. "mean" is over all elements.
    """
    refuse(_USE_REDUCTION, size_average=size_average, reduce=reduce)
    return _of_elements(Comparison(Formula.DIVERGENCE, reduction, bool(log_target)), input, target)


def _of_elements(how: Comparison, output: Tensor, target: Values) -> Tensor:
    expect_floats(output=output)
    output = widened(output)
    return losses.pointwise_loss(how, output, beside(output, target))


def hinge_embedding_loss(
    input: Tensor,
    target: Values,
    margin: float = 1.0,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
) -> Tensor:
    """A distance where its label is 1, and max(0, margin − distance) where it is −1."""
    refuse(_USE_REDUCTION, size_average=size_average, reduce=reduce)
    expect_floats(input=input)
    how = Comparison(Formula.EMBEDDING, reduction, margin, binary_labels(input, target, -1))
    return losses.pointwise_loss(how, widened(input), None)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Values,
    negative: Values,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: None = None,
    reduce: None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, d(anchor, positive) − d(anchor, negative) + margin), where d is `pairwise_distance`.

    With `swap`, d(positive, negative) replaces d(anchor, negative) where it is smaller.
    """
    refuse(_USE_REDUCTION, size_average=size_average, reduce=reduce)
    check_reduction(reduction)
    check_triplets(margin, p, squared=False)
    return triplet_loss(anchor, positive, negative, margin, (p, eps, False), swap, reduction)


def check_triplets(margin: float, p: float, squared: bool) -> None:
    is_number = isinstance(margin, Real) or (np.ndim(margin) == 0 and np.isreal(margin))
    if not (is_number and margin > 0):
        raise ArgumentError(f"margin must be a number above 0, got {margin!r}")
    if not 0 < p < math.inf or (squared and p != 2):
        raise ArgumentError(f"p must be above 0 and finite, and 2 for squared distances; got {p}")


def triplet_loss(
    anchor: Tensor,
    positive: Values,
    negative: Values,
    margin: float,
    distance: tuple[float, float, bool],  # p, eps, and whether it is squared, as only the cost offers
    swap: bool,
    reduction: str,
) -> Tensor:
    expect_floats(anchor=anchor)
    anchor = widened(anchor)
    positive, negative = beside(anchor, positive), beside(anchor, negative)
    if not anchor.ndim == positive.ndim == negative.ndim:
        shapes = anchor.shape, positive.shape, negative.shape
        raise ArgumentError(f"anchor, positive and negative need equally many axes, got shapes {shapes}")
    near, far = (losses.pairwise_distance(anchor, other, *distance) for other in (positive, negative))
    if swap:
        far = minimum(far, losses.pairwise_distance(positive, negative, *distance))
    terms = clip(near - far + margin, 0)
    return as_type(terms if reduction == "none" else getattr(terms, reduction)(), anchor.dtype)
