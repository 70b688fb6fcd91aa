"""Cross-entropy, of scores and of logarithms of probabilities."""

from typing import Any

import numpy as np

from .... import kernels
from ....errors import DTypeError
from ....kernels.losses.cross_entropy import nll, nll_backward, probabilities_backward
from ....opencl import Shape, Tensor
from ....opencl.dtypes import FLOAT32, INT64, NARROW_FLOATS, is_float
from ...record import Bad, Case, Check, Host, Reads, given, integers, normal, per_channel, uniform, wide
from ..reducing.softmax import EXTREME, log_softmax


def one_hot(scores: Host, labels: Host) -> Any:
    return np.moveaxis(labels[..., None] == np.arange(scores.shape[1]), -1, 1)


def classified(*shape: int, **options: Any) -> Case:
    """Scores and class numbers."""
    labels = integers(shape[0], *shape[2:], low=0, high=shape[1], dtype=np.int64)
    return Case(normal(*shape, std=3), labels, **options)


def _target(
    scores: Host,
    labels: Host,
    weight: Any = 1,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0,
) -> Any:
    """The factor of each −log softmax in the loss."""
    weights, soft = per_channel(weight, scores), is_float(labels.dtype)
    counts = 1 if soft else (labels != ignore_index)[:, None]
    wanted = labels if soft else one_hot(scores, labels) * counts
    count = scores.size / scores.shape[1] if soft else (wanted * weights).sum()
    mixed = (1 - label_smoothing) * wanted + label_smoothing / scores.shape[1] * counts
    return mixed * weights / (count if reduction == "mean" else 1)


def _nll(log_probs: Host, labels: Host, **options: Any) -> Any:
    target = _target(log_probs, labels, **options)
    losses = -np.where(target == 0, 0, target * log_probs).sum(1)
    return losses if options.get("reduction") == "none" else losses.sum()


def _upstream(dloss: Host) -> Any:
    return dloss[:, None] if dloss.ndim else dloss


def _backward(dloss: Host, scores: Host, labels: Host, **options: Any) -> Any:
    target = _target(scores, labels, **options)
    return (np.exp(log_softmax(scores, 1)) * target.sum(1, keepdims=True) - target) * _upstream(dloss)


def _probabilities_backward(dloss: Host, scores: Host, labels: Host, **options: Any) -> Any:
    slope = _target(scores, labels + 1, **options) - _target(scores, labels, **options)
    return -log_softmax(scores, 1) * slope * _upstream(dloss)


def _run_backward(dloss: Tensor, scores: Tensor, labels: Tensor, **options: Any) -> Tensor:
    _, saved = kernels.cross_entropy(scores, labels, **options)
    return kernels.cross_entropy_backward(dloss, scores, labels, saved)


def _run_probabilities_backward(dloss: Tensor, scores: Tensor, labels: Tensor, **options: Any) -> Tensor:
    return probabilities_backward(dloss, scores, kernels.cross_entropy(scores, labels, **options)[1])


def _run_nll(dloss: Tensor, log_probs: Tensor, labels: Tensor, **options: Any) -> tuple[Tensor, Tensor]:
    loss, saved = nll(log_probs, labels, **options)
    return loss, nll_backward(dloss, log_probs.shape, labels, saved)


def _with_probabilities(shape: Shape, **options: Any) -> Case:
    return Case(normal(*shape, std=3), uniform(*shape, low=0, high=2 / shape[1]), **options)


def _with_gradient(case: Case) -> Case:
    shape = case.args[0].shape
    dloss = uniform(shape[0], *shape[2:]) if case.kwargs.get("reduction") == "none" else uniform()
    return Case(dloss, *case.args, **case.kwargs)


_LABELLED = [
    classified(37, 10),
    classified(3, 1031, reduction="sum"),
    classified(5, 4, ignore_index=2, weight=wide(uniform(4))),
    classified(2, 5, 3, 7, ignore_index=0, reduction="none"),
    classified(0, 3, reduction="sum"),
    classified(67, 36, ignore_index=1, reduction="none"),
]
_HARD = [*_LABELLED, Case(EXTREME, given([1, 1, 2], INT64))]
_MIXED = _with_probabilities((19, 7), weight=wide(uniform(7)), label_smoothing=0.2)
_SOFT = [
    classified(37, 10, label_smoothing=0.1, ignore_index=3),
    classified(2, 1031, label_smoothing=1.0, weight=wide(uniform(1031)), reduction="sum"),
    _with_probabilities((2, 5, 3, 7), reduction="none"),
    _MIXED,
    classified(2, 5, 3, label_smoothing=0.3, weight=wide(uniform(5)), ignore_index=1),
    Case(EXTREME, given([[0.5, 0, 0.5], [0.25, 0.75, 0], [0, 0, 1]])),
]


def _large(n: int) -> Case:
    return classified(4 * n * n, 1000)


def _large_soft(n: int) -> Case:
    return _with_probabilities((4 * n * n, 1000))


def _run(scores: Tensor, labels: Tensor, **options: Any) -> Tensor:
    return kernels.cross_entropy(scores, labels, **options)[0]


def _loss(scores: Host, labels: Host, **options: Any) -> Any:
    return _nll(log_softmax(scores, 1), labels, **options)


CHECKS = [
    Check(
        "cross_entropy",
        _run,
        _loss,
        samples=_HARD,
        scaled=_large,
        bad=[
            Bad(Case(normal(2, 3), normal(2)), "integer", DTypeError),
            Bad(Case(normal(2, 3), integers(3, dtype=np.int64)), "must have shape (2,)"),
            Bad(classified(2, 3, reduction="average"), "'average'"),
            Bad(classified(2, 3, weight=uniform(2)), "must have shape (3,)"),
        ],
    ),
    Check(
        "cross_entropy_backward",
        _run_backward,
        _backward,
        samples=list(map(_with_gradient, _HARD)),
        scaled=lambda n: _with_gradient(_large(n)),
        bad=[Bad(Case(normal(2), *classified(2, 3).args), "dloss must have shape ()")],
        reads=Reads.TWICE,  # with the forward pass
    ),
    Check(
        "soft_cross_entropy",
        _run,
        _loss,
        samples=_SOFT,
        scaled=_large_soft,
        bad=[
            Bad(classified(2, 3, label_smoothing=1.5), "between 0 and 1"),
            Bad(_with_probabilities((2, 3), ignore_index=1), "needs class numbers"),
        ],
    ),
    Check(
        "soft_cross_entropy_backward",
        _run_backward,
        _backward,
        samples=list(map(_with_gradient, _SOFT)),
        scaled=lambda n: _with_gradient(_large_soft(n)),
        dtypes=(FLOAT32, *NARROW_FLOATS),
        reads=Reads.TWICE,
    ),
    Check(
        "probabilities_backward",
        _run_probabilities_backward,
        _probabilities_backward,
        samples=[
            _with_gradient(_MIXED),
            _with_gradient(_with_probabilities((2, 5, 3, 7), reduction="none")),
            _with_gradient(_with_probabilities((0, 7), reduction="sum")),
        ],
        scaled=lambda n: _with_gradient(_large_soft(n)),
        dtypes=(FLOAT32,),
        reads=Reads.LARGEST_TWICE,
    ),
    Check.combination(
        "nll",
        _run_nll,
        lambda dloss, log_probs, labels, **options: (
            _nll(log_probs, labels, **options),
            -_target(log_probs, labels, **options) * _upstream(dloss),
        ),
        samples=list(map(_with_gradient, _LABELLED)),
        bad=[Bad(Case(normal(), normal(2, 3), normal(2, 3)), "integers", DTypeError)],
    ),
]
