"""Costs with one term for each element, distances, and counts of mistakes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....errors import DTypeError
from ....kernels.losses import costs, mistakes
from ....kernels.losses.cost_pass import Comparison, Formula, compare
from ....kernels.reducing.distance import distance, distance_backward
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT32, FLOAT64, NARROW_FLOATS
from ...record import Array, Bad, Case, Check, Host, Reads, given, integers, normal, uniform, wide
from ..pointwise.functions import fractions
from .cross_entropy import classified, one_hot


def _reduced(terms: Callable[..., tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
    """The reference of a cost, from a function that gives its terms and their derivatives."""

    def reference(x: Host, *args: Any, reduction: str = "mean", **options: Any) -> tuple[Any, ...]:
        losses, *slopes = terms(x, *args, **options)
        count = {"mean": x.size, "batchmean": len(x)}.get(reduction, 1)
        return losses if reduction == "none" else losses.sum() / count, *(each / count for each in slopes)

    return reference


def _hinge(scores: Host, labels: Host) -> tuple[Any, ...]:
    return np.maximum(0, 1 - labels * scores), -1.0 * labels * (labels * scores < 1)


def _svm(scores: Host, labels: Host, mode: str = "l1") -> tuple[Any, ...]:
    losses, slopes = _hinge(scores, np.where(one_hot(scores, labels), 1, -1))
    return (losses, slopes) if mode == "l1" else (losses**2, 2 * losses * slopes)


def _l1_hinge(x1: Host, x2: Host, labels: Host) -> tuple[Any, ...]:
    similar, gap = (labels == 1).reshape(-1, *[1] * (x1.ndim - 1)), x1 - x2
    slope = np.sign(gap) * np.where(similar, 1, -1 * (abs(gap) < 1))
    return np.where(similar, abs(gap), np.maximum(0, 1 - abs(gap))), slope, -slope


def _bce(scores: Host, target: Host, positive_weight: Any = 1) -> tuple[Any, ...]:
    no, yes = np.logaddexp(0, scores), np.logaddexp(0, -scores)
    wanted = positive_weight * target
    return wanted * yes + (1 - target) * no, (1 - target + wanted) * np.exp(-yes) - wanted


def _smooth_l1(output: Host, target: Host, beta: float = 1) -> tuple[Any, ...]:
    gap = output - target
    return np.where(abs(gap) < beta, gap**2 / 2 / beta, abs(gap) - beta / 2), np.clip(gap / beta, -1, 1)


def _divergence(log_probs: Host, target: Host, log_target: bool = False) -> tuple[Any, ...]:
    probabilities = np.exp(target) if log_target else target
    return np.where(probabilities > 0, probabilities * (np.log(probabilities) - log_probs), 0), -probabilities


def _run_backward(
    dloss: Tensor, x: Tensor, target: Tensor | None, formula: Formula, **fields: Any
) -> tuple[Tensor | None, ...]:
    how = Comparison(formula, "none" if dloss.ndim else "sum", **fields)
    return compare(how, x, target, dloss=dloss, gradients=(True, target is not None))


def _backward(
    dloss: Host,
    x: Host,
    target: Host,
    formula: Formula,
    setting: float = 0,
    labels: Any = None,
    weight: Any = 1,
    positive_weight: Any = 1,
) -> tuple[Any, ...]:
    slopes: tuple[Any, ...]
    if formula == Formula.SQUARE:
        slopes = 2 * (x - target), 2 * (target - x)
    elif formula == Formula.EMBEDDING:
        slopes = (np.where(labels == 1, 1, -1 * (x <= setting)),)
    elif formula == Formula.DIVERGENCE:
        slopes = -target, np.log(target) + 1 - x
    else:
        at_0, at_1 = (_bce(x, np.full_like(x, end), positive_weight)[0] for end in (0, 1))
        slopes = _bce(x, target, positive_weight)[1], at_1 - at_0
    return tuple(dloss * weight * slope for slope in slopes)


def _distance(a: Host, b: Host, p: float, eps: float = 0, squared: bool = False) -> Any:
    return np.linalg.norm(a - b + eps, p, axis=-1) ** (2 if squared else 1)


def _distance_backward(dy: Host, a: Host, b: Host, p: float, eps: float = 0, squared: bool = False) -> Any:
    gap, length = a - b + eps, _distance(a, b, p, eps)[..., None]
    slope = np.where(gap == 0, 0, np.sign(gap) * (abs(gap) / length) ** (p - 1))
    return dy[..., None] * slope * (2 * length if squared else 1)


def _signs(*shape: int, dtype: type = np.int64) -> Array:
    return Array(shape, lambda random: random.choice([-1, 1], shape), np.dtype(dtype))


def _bits(*shape: int) -> Array:
    return integers(*shape, low=0, high=2, dtype=np.int64)


def _pairs(*shape: int, **options: Any) -> Case:
    return Case(normal(*shape), normal(*shape), _bits(shape[0]), **options)


def _against(name: str, terms: Callable[..., Any], target: Callable[..., Array], *more: Case) -> Check:
    """The record of a cost with a target for each element. Their dtypes share all code with `bce`."""
    return Check(
        name,
        getattr(costs, name),
        _reduced(terms),
        samples=[
            Case(normal(7, 151, std=2), target(7, 151)),
            Case(normal(3), target(3), reduction="none"),
            Case(normal(0, 3), target(0, 3), reduction="sum"),
            *more,
        ],
        scaled=lambda n: Case(normal(n, n, 56, 56), target(n, n, 56, 56)),
        bad=[Bad(Case(normal(3, 1), target(3)), "shape (3, 1)")],
        dtypes=(FLOAT32, *NARROW_FLOATS, FLOAT64) if name == "bce" else (FLOAT32,),
    )


_DISTANCES = [
    Case(normal(7, 151), normal(7, 151), 2, 1e-3),
    Case(normal(2, 3, 5), normal(2, 1, 5), 2, squared=True),
    Case(integers(9, 2, low=0, high=2), integers(9, 2, low=0, high=2), 2),
    Case(integers(9, 2, low=0, high=2), integers(9, 2, low=0, high=2), 1),
    Case(normal(3, 1031), normal(3, 1031), 3),
    Case(normal(0, 3), normal(0, 3), 2),
]

CHECKS = [
    Check.of(
        costs.svm,
        _reduced(_svm),
        samples=[
            classified(37, 10),
            classified(2, 4099, mode="l2", reduction="sum"),
            classified(2, 5, 3, 7, mode="l2"),
            Case(integers(6, 3), _bits(6), reduction="none"),
            classified(0, 3, reduction="sum"),
        ],
        scaled=lambda n: classified(4 * n * n, 1000),
        bad=[
            Bad(classified(2, 3, mode="l3"), "'l3'"),
            Bad(Case(normal(2, 3), normal(2)), "integers", DTypeError),
            Bad(classified(2, 3, reduction="batchmean"), "'batchmean'"),
        ],
    ),
    _against("hinge", _hinge, _signs, Case(integers(5, 7), _signs(5, 7, dtype=np.float32))),
    Check.of(
        costs.l1_hinge,
        _reduced(_l1_hinge),
        samples=[
            _pairs(7, 151),
            Case(integers(5, 3, 2), integers(5, 3, 2), _bits(5), reduction="none"),
            _pairs(19),
            _pairs(0, 3, reduction="sum"),
        ],
        scaled=lambda n: _pairs(4 * n * n, 1024),
        bad=[Bad(Case(normal(2, 3), normal(2, 3), _bits(3)), "must have shape (2,)")],
        dtypes=(FLOAT32,),
    ),
    _against("bce", _bce, fractions, Case(given([0, 100, -100, 1e4]), given([1, 0, 1, 1]), reduction="none")),
    _against("l1", lambda x, t: (abs(x - t), np.sign(x - t)), normal, Case(integers(40), integers(40))),
    _against("smooth_l1", _smooth_l1, normal, Case(integers(40), integers(40), 2.0)),
    _against(
        "kl_divergence",
        _divergence,
        fractions,
        Case(normal(5, 9), normal(5, 9), log_target=True, reduction="batchmean"),
        Case(given([-1, -np.inf, -2]), given([0, 0, 1])),
        Case(given([-1, -np.inf, -2]), given([-np.inf, -np.inf, 0]), log_target=True),
    ),
    Check(
        "cost_backward",
        _run_backward,
        _backward,
        samples=[
            Case(normal(7, 151), normal(7, 151), normal(7, 151), Formula.SQUARE),
            Case(normal(), integers(40), None, Formula.EMBEDDING, setting=2, labels=_signs(40)),
            Case(normal(), normal(5, 9), uniform(5, 9), Formula.DIVERGENCE),
            Case(
                *(normal(), normal(3, 5, 19), fractions(3, 5, 19), Formula.LOGISTIC),
                weight=wide(uniform(3, 1, 19)),
                positive_weight=wide(uniform(5, 1)),
            ),
        ],
        scaled=lambda n: Case(normal(), normal(n, n, 56, 56), normal(n, n, 56, 56), Formula.SQUARE),
        bad=[Bad(Case(normal(2), normal(3), normal(3), Formula.SQUARE), "dloss must have shape")],
    ),
    Check.of(
        distance,
        _distance,
        samples=_DISTANCES,
        scaled=lambda n: Case(normal(4 * n * n, 1024), normal(4 * n * n, 1024), 2),
        bad=[Bad(Case(normal(), normal(), 2), "needs vectors")],
        dtypes=(FLOAT32, *NARROW_FLOATS),
    ),
    Check(
        "distance_backward",
        lambda dy, a, b, *args, **options: distance_backward(
            dy, distance(a, b, *args, **options), a, b, *args, **options
        ),
        _distance_backward,
        samples=[Case(normal(*case.args[0].shape[:-1]), *case.args, **case.kwargs) for case in _DISTANCES],
        scaled=lambda n: Case(normal(4 * n * n), normal(4 * n * n, 1024), normal(4 * n * n, 1024), 2),
        dtypes=(FLOAT32,),
        reads=Reads.TWICE,  # with the forward pass
    ),
    Check.combination(
        "class_mistakes",
        mistakes.class_mistakes,
        lambda scores, labels: (scores.argmax(1) != labels).sum(),
        samples=[classified(37, 3), classified(2, 3, 5, 7), classified(0, 3)],
        bad=[Bad(Case(normal(2, 3), _bits(3)), "must have shape (2,)")],
    ),
    Check.combination(
        "bce_mistakes",
        mistakes.bce_mistakes,
        lambda scores, labels: np.where(labels == 1, scores <= 0, scores > 0).sum(),
        samples=[Case(integers(7, 19), _bits(7, 19)), Case(normal(0), _bits(0))],
        bad=[Bad(Case(normal(2, 1), _bits(2)), "must have shape (2, 1)")],
    ),
    Check.combination(
        "l1_hinge_mistakes",
        mistakes.l1_hinge_mistakes,
        lambda x1, x2, labels: ((abs(x1 - x2).sum((1, 2)) <= np.prod(x1.shape[1:])) != labels).sum(),
        samples=[
            Case(integers(37, 2, 2, low=0, high=4), integers(37, 2, 2, low=0, high=3), _bits(37)),
            _pairs(0, 2, 2),
        ],
        bad=[Bad(Case(normal(2, 3), normal(3), _bits(2)), "x2 must have shape (2, 3)")],
    ),
]
