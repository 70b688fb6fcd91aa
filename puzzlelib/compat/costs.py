"""The original's Kernels.Costs. An error is summed over the batch, and a gradient is minus the derivative.

Unlike there, smoothL1Ker and l1HingeKer keep to that sign too, and class weights go by the label.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import kernels
from ..errors import ArgumentError
from ..opencl import Tensor, full
from .arrays import adapter, into


@adapter
def crossEntropy(
    scores: Tensor, labels: Tensor, weights: Tensor | None = None, error: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    loss, saved = kernels.cross_entropy(scores, labels, weight=weights, reduction="sum")
    upstream = full((), -1 / len(scores), loss.dtype, driver=scores.driver)
    error = into(error, loss / math.prod(scores.shape[2:]))
    return error, kernels.cross_entropy_backward(upstream, scores, labels, saved)


@adapter
def svm(scores: Tensor, labels: Tensor, mode: Any, error: Tensor | None = None) -> tuple[Tensor, Tensor]:
    loss, gradient = kernels.svm(scores, labels, mode)
    return into(error, loss * len(scores)), gradient * -math.prod(scores.shape[2:])


def _deliver(results: Any, total: Tensor, share: float, gradients: tuple[Tensor, ...], factor: float) -> None:
    total += results[0] * share
    for out, gradient in zip(gradients, results[1:], strict=True):
        into(out, gradient * -factor)


@adapter
def bceKer(
    scores: Tensor, labels: Tensor, totalError: Tensor, grad: Tensor, numsamples: int, spatialDim: int
) -> None:
    results = kernels.bce(scores, labels.astype(scores.dtype).reshape(scores.shape), reduction="sum")
    _deliver(results, totalError, 1 / spatialDim, (grad,), 1 / numsamples / spatialDim)


@adapter
def hingeKer(
    scores: Tensor, labels: Tensor, totalError: Tensor, grad: Tensor, numsamples: int, numcases: int
) -> None:
    results = kernels.hinge(scores, labels, reduction="sum")
    _deliver(results, totalError, 1 / numcases, (grad,), 1 / numsamples / numcases)


@adapter
def smoothL1Ker(
    pred: Tensor, target: Tensor, totalError: Tensor, grad: Tensor, norm: float, fullnorm: float
) -> None:
    _deliver(kernels.smooth_l1(pred, target, reduction="sum"), totalError, norm, (grad,), fullnorm)


@adapter
def l1HingeKer(
    x1: Tensor,
    x2: Tensor,
    labels: Tensor,
    totalError: Tensor,
    g1: Tensor,
    g2: Tensor,
    numsamples: int,
    numcases: int,
) -> None:
    results = kernels.l1_hinge(x1, x2, labels, reduction="sum")
    _deliver(results, totalError, 1 / numcases, (g1, g2), 1 / numsamples / numcases)


def _kl_divergence(x: Tensor, y: Tensor, grad: Tensor, gradnorm: float) -> Tensor:
    kernels.add_scaled(y, x, grad, gradnorm, -gradnorm)
    return kernels.kl_divergence(x.log(), y, reduction="sum")[0]


_MEASURES: dict[str, Callable[..., Tensor]] = {
    "calcAccuracy": lambda x, y: (x != y).sum(),
    "calcBCEAccuracy": lambda x, y: kernels.bce_mistakes(x, y.reshape(x.shape)),
    "l1HingeAccuracy": lambda d, labels: ((d <= 1) != labels).sum(),
    "klDivergence": _kl_divergence,
}


def getAccuracyKernel(name: str) -> Callable[..., Tensor]:
    """The first three count mistakes."""
    if name not in _MEASURES:
        raise ArgumentError(f"an accuracy kernel is one of {', '.join(_MEASURES)}, got {name!r}")
    return adapter(lambda *args: _MEASURES[name](*args).astype(np.float32))
