"""Costs as kernels: each returns the loss and its true derivative, from one pass over its arguments.

`reduction` is "mean" over all elements, "sum" or "none". With "none" the gradient is that of the sum.
A label that is not allowed counts for nothing, and raises OutOfRangeError at the next wait for the device.
"""

from ...errors import ArgumentError
from ...opencl.tensor import Tensor
from ..launch import expect_tensor, one_of, unrecorded
from .cost_pass import Comparison, Formula, compare


def is_squared(mode: str) -> bool:
    return one_of("mode", mode, ("l1", "l2")) == "l2"


def check_beta(beta: float) -> None:
    if not beta >= 0:
        raise ArgumentError(f"beta must not be negative, got {beta}")


@unrecorded
def svm(
    scores: Tensor, labels: Tensor, mode: str = "l1", *, reduction: str = "mean"
) -> tuple[Tensor, Tensor]:
    """max(0, 1 − y · score), squared in mode "l2", with y = 1 at the label and −1 at the other classes.

    Scores are (batch, classes, ...) and labels (batch, ...). Returns the loss and its gradient.
    """
    return _with_gradient(Comparison(Formula.ONE_VERSUS_REST, reduction, is_squared(mode), labels), scores)


@unrecorded
def hinge(scores: Tensor, labels: Tensor, *, reduction: str = "mean") -> tuple[Tensor, Tensor]:
    """max(0, 1 − label · score), with a label of 1 or −1 for each score. Also the gradient."""
    return _with_gradient(Comparison(Formula.HINGE, reduction, labels=labels), scores)


@unrecorded
def l1_hinge(
    x1: Tensor, x2: Tensor, labels: Tensor, *, reduction: str = "mean"
) -> tuple[Tensor, Tensor, Tensor]:
    """|x1 − x2| in samples labelled 1, and max(0, 1 − |x1 − x2|) in those labelled 0, for each element.

    Returns the loss and its gradients with respect to `x1` and `x2`.
    """
    expect_tensor("x2", x2)
    loss, dx1, dx2 = compare(
        Comparison(Formula.L1_HINGE, reduction, 0, labels), x1, x2, gradients=(True, True)
    )
    assert loss is not None and dx1 is not None and dx2 is not None
    return loss, dx1, dx2


@unrecorded
def bce(scores: Tensor, target: Tensor, *, reduction: str = "mean") -> tuple[Tensor, Tensor]:
    """Binary cross-entropy of sigmoid(scores) with float targets. Returns the loss and its gradient."""
    return _against(target, Comparison(Formula.LOGISTIC, reduction), scores)


@unrecorded
def l1(output: Tensor, target: Tensor, *, reduction: str = "mean") -> tuple[Tensor, Tensor]:
    """|output − target|. Returns the loss and its gradient, which is 0 where the two are equal."""
    return _against(target, Comparison(Formula.SMOOTH_L1, reduction), output)


@unrecorded
def smooth_l1(
    output: Tensor, target: Tensor, beta: float = 1.0, *, reduction: str = "mean"
) -> tuple[Tensor, Tensor]:
    """With d = |output − target|: d² / (2 · beta) below `beta`, else d − beta / 2. Also the gradient."""
    check_beta(beta)
    return _against(target, Comparison(Formula.SMOOTH_L1, reduction, beta), output)


@unrecorded
def kl_divergence(
    log_probs: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> tuple[Tensor, Tensor]:
    """target · (log target − log_probs), and its gradient. `reduction` may also be "batchmean"."""
    return _against(target, Comparison(Formula.DIVERGENCE, reduction, bool(log_target)), log_probs)


def _against(target: Tensor, how: Comparison, x: Tensor) -> tuple[Tensor, Tensor]:
    expect_tensor("target", target)
    return _with_gradient(how, x, target)


def _with_gradient(how: Comparison, x: Tensor, target: Tensor | None = None) -> tuple[Tensor, Tensor]:
    loss, dx, _ = compare(how, x, target, gradients=(True, False))
    assert loss is not None and dx is not None
    return loss, dx
