"""Cross-entropy of (batch, classes, ...) scores with integer labels or with probabilities."""

import math
from typing import NamedTuple

import numpy as np

from ...errors import ArgumentError, DTypeError
from ...opencl import Operand, Shape, Target, Tensor
from ...opencl.dtypes import C_NAMES, INT64, DType, compute_dtype, is_float
from ...opencl.faults import FAULTS
from ..cores.map import Map
from ..cores.reduce import Reduction
from ..cores.rows import suits_chunks
from ..launch import (
    Launch,
    ceil_div,
    expect_floats,
    expect_shape,
    expect_tensor,
    make_kernel,
    pack,
    planned,
    unrecorded,
    vec_size_for,
)
from ..pointwise.elementwise import convert
from ..pointwise.functions import float_function
from ..reducing.reductions import reduced_shape
from ..reducing.softmax import exp_sum
from . import cross_entropy_rows
from .arguments import as_weight, check_reduction, expect_classes, expect_scores

_CLASSES = "losses/cross_entropy_classes.cl"


class _Sums(NamedTuple):
    """Over the classes of each sample: see soft_sums in cross_entropy_classes.cl."""

    row_max: Tensor | None = None
    exp_sum: Tensor | None = None
    gap_sum: Tensor | None = None
    target_sum: Tensor | None = None


class Saved(NamedTuple):
    """What a backward pass needs. cross_entropy.cl explains the values for each sample."""

    sums: _Sums
    weight: Tensor
    softmax_factor: Tensor | None
    target_factor: Tensor | None
    divisor: Tensor | None  # what the sum of the losses was divided by
    loss_shape: Shape
    class_weight: Tensor | None
    smoothing: float
    soft_target: Tensor | None = None  # weighted, and broadcast to the scores
    by_rows: cross_entropy_rows.Statistics | None = None  # if that kernel ran


def check_smoothing(label_smoothing: float) -> None:
    if not 0 <= label_smoothing <= 1:
        raise ArgumentError(f"label_smoothing must be between 0 and 1, got {label_smoothing}")


@unrecorded
def cross_entropy(
    scores: Tensor,
    labels: Tensor,
    *,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> tuple[Tensor, Saved]:
    """The loss of `costs.CrossEntropyLoss`, in one pass over the scores, and what the backward pass needs.

    `labels` are (batch, ...) class numbers, or probabilities of the scores' shape. A label out of range
    counts as ignored, and raises OutOfRangeError at the next wait for the device.
    """
    numbers = _class_numbers(scores, labels)
    check_reduction(reduction)
    check_smoothing(label_smoothing)
    if numbers is None and ignore_index >= 0:
        raise ArgumentError(f"ignore_index={ignore_index} needs class numbers, and the labels are floats")
    weight = _class_weight(weight, scores)
    if math.prod(scores.shape[2:]) == 1 and suits_chunks(scores.driver.runtime.target, *scores.shape[:2]):
        settings = ignore_index, reduction, label_smoothing
        loss, count, found = cross_entropy_rows.forward(scores, labels, weight, *settings)
        kept = _Sums(found.row_max), found.weight, found.softmax_factor, found.target_factor, count
        return loss, Saved(*kept, loss.shape, weight, label_smoothing, by_rows=found)
    target = _soft_target(scores, labels if numbers is None else None, weight, label_smoothing)
    if target is None:
        sums = _Sums(*exp_sum(scores, 1))
    else:
        outputs = [_per_sample(scores) for _ in _Sums._fields]
        Reduction(_CLASSES, "soft_sums", slots=4)((scores, target), (1,), *outputs, dtype=scores.dtype)
        sums = _Sums(*outputs)
    loss, saved = _look_up(scores, numbers, weight, sums, ignore_index, reduction, label_smoothing)
    return loss, saved._replace(soft_target=target)


@unrecorded
def cross_entropy_backward(dloss: Tensor, scores: Tensor, labels: Tensor, saved: Saved) -> Tensor:
    """The gradient of `cross_entropy` with respect to the scores."""
    numbers = _class_numbers(scores, labels)
    scale = _scale(dloss, scores, saved)
    if saved.by_rows:
        expect_shape("the saved weight", saved.class_weight, _per_class(scores))
        settings = saved.class_weight, saved.smoothing, saved.divisor
        return cross_entropy_rows.backward(dloss, scores, labels, *settings, saved.by_rows)
    dscores = scores._new()
    assert saved.sums.row_max is not None and saved.softmax_factor is not None
    operands = scores, saved.sums.row_max, saved.softmax_factor, *scale
    if saved.soft_target is None or saved.target_factor is None:
        Map(_CLASSES, "unlabelled_backward")(operands, dscores)
    else:
        Map(_CLASSES, "soft_backward")((*operands, saved.soft_target, saved.target_factor), dscores)
    if numbers is not None:
        _mark_labels(dloss, scores, numbers, saved, dscores)
    return dscores


def probabilities_backward(dloss: Tensor, scores: Tensor, saved: Saved) -> Tensor:
    """The gradient of `cross_entropy` with respect to labels that are probabilities."""
    row_max, sums = saved.sums[:2]
    log_sum = (
        saved.by_rows.log_sum if saved.by_rows else None if sums is None else float_function("log", sums)
    )
    assert row_max is not None and log_sum is not None
    weight, gradient = 1 if saved.class_weight is None else saved.class_weight, scores._new()
    operands = scores, row_max, log_sum, *_scale(dloss, scores, saved), weight
    Map(_CLASSES, "probability_backward")((*operands, 1 - saved.smoothing), gradient)
    return gradient


def nll(
    log_probs: Tensor,
    labels: Tensor,
    *,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> tuple[Tensor, Saved]:
    """`cross_entropy` of scores that have been through log_softmax."""
    expect_classes(log_probs, labels)
    return _look_up(log_probs, labels, _class_weight(weight, log_probs), _Sums(), ignore_index, reduction, 0)


def nll_backward(dloss: Tensor, shape: Shape, labels: Tensor, saved: Saved) -> Tensor:
    gradient = dloss._new(shape).fill(0)
    _mark_labels(dloss, None, labels, saved, gradient)
    return gradient


def _class_numbers(scores: Tensor, labels: Tensor) -> Tensor | None:
    """The labels once they are checked, or None if they are probabilities."""
    expect_scores(scores)
    expect_tensor("labels", labels)
    if not is_float(labels.dtype):
        expect_classes(scores, labels)
        return labels
    if labels.shape != scores.shape:
        raise DTypeError(
            f"labels must be integers, or probabilities of the scores' shape {scores.shape}; "
            f"got {labels.dtype} of shape {labels.shape}"
        )
    return None


def _class_weight(weight: Tensor | None, scores: Tensor) -> Tensor | None:
    """Shaped to broadcast to the scores."""
    weight = as_weight(weight, scores)
    expect_shape("weight, with a value for each class,", weight, scores.shape[1:2])
    return None if weight is None else weight._view(_per_class(scores))


def _per_class(scores: Tensor) -> Shape:
    return (scores.shape[1],) + (1,) * (scores.ndim - 2)


def _per_sample(scores: Tensor) -> Tensor:
    return scores._new(reduced_shape(scores.shape, (1,), keepdims=True), compute_dtype(scores.dtype))


def _soft_target(
    scores: Tensor, probabilities: Tensor | None, weight: Tensor | None, smoothing: float
) -> Tensor | None:
    """The part of the target that covers all classes, if there is one."""
    real = compute_dtype(scores.dtype)
    if probabilities is None:
        if smoothing and weight is None:
            weight = scores._new(_per_class(scores), real).fill(1)
        return weight if smoothing else None
    if weight is None and not smoothing:
        return probabilities
    target, smooth = scores._new(dtype=real), smoothing / max(scores.shape[1], 1)
    Map(_CLASSES, "soft_target")(
        (probabilities, 1 if weight is None else weight, 1 - smoothing, smooth), target
    )
    return target


def _look_up(
    scores: Tensor,
    labels: Tensor | None,
    class_weight: Tensor | None,
    sums: _Sums,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> tuple[Tensor, Saved]:
    real, driver = compute_dtype(scores.dtype), scores.driver
    losses, weight = (scores._new(scores.shape[:1] + scores.shape[2:], real) for _ in range(2))
    factors = [None if needed is None else _per_sample(scores) for needed in (sums.row_max, sums.target_sum)]
    mix = (0, 1) if labels is None else (1 - smoothing, smoothing / max(scores.shape[1], 1))
    label_type = INT64 if labels is None else labels.dtype
    _launch_for(driver.runtime.target, "cross_entropy", scores.dtype, label_type, scores.shape, False)(
        *(scores, labels, class_weight, *sums, losses, weight, *factors),
        *(*map(real.type, mix), np.int64(ignore_index), FAULTS),
        writes=(losses, weight),
    )
    if reduction == "none":
        loss, count = losses if real == scores.dtype else convert(losses, scores.dtype), None
    else:
        loss, count = scores._new(()), scores._new((), real)
        Reduction(_CLASSES, "weighted_loss", slots=2)(
            (losses, weight), tuple(range(losses.ndim)), loss, count, dtype=real, number=reduction == "mean"
        )
    return loss, Saved(sums, weight, factors[0], factors[1], count, loss.shape, class_weight, smoothing)


def _scale(dloss: Tensor, scores: Tensor, saved: Saved) -> tuple[Tensor, Operand]:
    """The gradient of each sample's loss, as a dividend and a divisor that broadcast to the scores."""
    expect_floats(dloss=dloss, scores=scores)
    expect_shape("dloss", dloss, saved.loss_shape)
    shape = reduced_shape(scores.shape, (1,), keepdims=True)
    expect_shape("the saved maximum", saved.sums.row_max, shape)
    return (dloss._view(shape), 1) if saved.divisor is None else (dloss, saved.divisor)


def _mark_labels(dloss: Tensor, scores: Tensor | None, labels: Tensor, saved: Saved, dscores: Tensor) -> None:
    dtype, shape = dscores.dtype, dscores.shape
    at_label = compute_dtype(dtype).type(1 - saved.smoothing + saved.smoothing / max(shape[1], 1))
    launch = _launch_for(
        dscores.driver.runtime.target, "mark_labels", dtype, labels.dtype, shape, saved.divisor is None
    )
    statistics = saved.sums.row_max, saved.weight, saved.softmax_factor
    launch(scores, labels, *statistics, dloss, saved.divisor, dscores, at_label, writes=(dscores,))


@planned
def _launch_for(
    target: Target, function: str, dtype: DType, labels: DType, shape: Shape, per_sample: bool
) -> Launch:
    vec_size, pixels = vec_size_for(target, dtype, on_gpu=1), math.prod(shape[2:])
    kernel = make_kernel(
        target, ("losses/cross_entropy.cl",), function, dtype, vec_size=vec_size, LABEL=C_NAMES[labels]
    )
    samples = shape[0] * pixels
    packed = pack(kernel, "Samples", samples=samples, classes=shape[1], dloss_step=per_sample, pixels=pixels)
    return Launch(kernel, ceil_div(samples, vec_size * kernel.group_size), packed)
