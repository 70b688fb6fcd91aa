"""The launchers of cross_entropy_rows.cl."""

from typing import Any, NamedTuple

import numpy as np

from ...errors import DTypeError
from ...opencl import Shape, Target, Tensor
from ...opencl.dtypes import C_NAMES, DType, compute_dtype, is_float
from ...opencl.faults import FAULTS
from ..cores.reduce import Reduction
from ..cores.rows import plan_chunks
from ..launch import Launch, planned
from ..launch.primitive import Packed, joined, pack_number


class Statistics(NamedTuple):
    """Of each sample, as in cross_entropy.cl."""

    row_max: Tensor
    log_sum: Tensor | None
    weight: Tensor
    softmax_factor: Tensor
    target_factor: Tensor | None


def forward(
    scores: Tensor,
    labels: Tensor,
    class_weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> tuple[Tensor, Tensor | None, Statistics]:
    """The loss, and what the sum of the losses was divided by, if they were summed."""
    real, (samples, _, *ones), are_floats = compute_dtype(scores.dtype), scores.shape, is_float(labels.dtype)
    row_max, weight, factor = (scores._new((samples, 1, *ones), real) for _ in range(3))
    is_soft = are_floats or bool(smoothing)
    log_sum, target_factor = (row_max._new() if wanted else None for wanted in (are_floats, is_soft))
    statistics = Statistics(row_max, log_sum, weight, factor, target_factor)
    launch = _launch("cross_entropy_rows", scores, labels, is_soft)

    loss = scores._new((samples, *ones) if reduction == "none" else ())
    count = None if reduction == "none" else scores._new((), real)
    partials = scores._new((2, launch.groups), real) if count is not None and launch.groups > 1 else None
    outputs = *statistics, *((loss, count) if partials is None else (partials,))
    launch(
        *(scores, labels, class_weight, *statistics),
        *((loss, count, None) if partials is None else (None, None, partials)),
        *(_mix(scores, smoothing), np.int64(ignore_index), np.int32(reduction == "mean"), FAULTS),
        writes=tuple(each for each in outputs if each is not None),
    )
    if partials is not None and count is not None:
        sums = [partials._view((launch.groups,), start) for start in (0, launch.groups)]
        Reduction("losses/cross_entropy_classes.cl", "weighted_loss", slots=2)(
            sums, (0,), loss, count, dtype=real, number=reduction == "mean"
        )
    return loss, count, statistics


def backward(
    dloss: Tensor,
    scores: Tensor,
    labels: Tensor,
    class_weight: Tensor | None,
    smoothing: float,
    count: Tensor | None,
    statistics: Statistics,
) -> Tensor:
    row_max, log_sum, *others = statistics
    if is_float(labels.dtype) != (log_sum is not None):
        raise DTypeError(f"the labels are {labels.dtype}, and not of the kind that the forward pass had")
    launch = _launch("cross_entropy_rows_backward", scores, labels, statistics.target_factor is not None)
    dscores, mix = scores._new(), _mix(scores, smoothing)
    launch(scores, labels, class_weight, row_max, *others, dloss, count, dscores, mix, writes=(dscores,))
    return dscores


def _mix(scores: Tensor, smoothing: float) -> Packed:
    real = compute_dtype(scores.dtype)
    return joined([pack_number(each, real) for each in (1 - smoothing, smoothing / scores.shape[1])], real)


def _launch(function: str, scores: Tensor, labels: Tensor, is_soft: bool) -> Launch:
    return _plan(
        scores.driver.runtime.target, function, scores.dtype, labels.dtype, scores.shape[:2], is_soft
    )


@planned
def _plan(target: Target, function: str, dtype: DType, labels: DType, shape: Shape, is_soft: bool) -> Launch:
    kinds: dict[str, Any] = {"LABEL": C_NAMES[labels], "PROBABILITIES": is_float(labels), "SOFT": is_soft}
    label, file = function.replace("_rows", ""), "losses/cross_entropy_rows.cl"
    return plan_chunks(target, file, function, dtype, *shape, keeps_rows=False, label=label, **kinds)
