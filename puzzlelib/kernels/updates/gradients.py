"""The norm of many gradients, and clipping and clearing them, in a few launches for any number."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, repeat
from numbers import Real
from operator import attrgetter

import numpy as np

from ...errors import ArgumentError, DTypeError, GradientError
from ...opencl import Driver, Tensor, to_device, zeros
from ...opencl.bulk import BulkLaunch
from ...opencl.dtypes import FLOAT32, FLOAT64, INT32, DType, compute_dtype, is_float
from ...opencl.tensor import allocate
from ...opencl.transaction import launch_in_bulk
from ..cores.multi_tensor import Batch, MultiTensor
from ..launch import expect_floats, planned
from ..launch.primitive import pack_number
from ..pointwise.elementwise import assign
from .loss_scale import SCALE_PLACES, LossScale

_GRADIENTS = MultiTensor("updates/gradients.cl", enums=(SCALE_PLACES,))
_EACH = _GRADIENTS._replace(shared=1)

# The same few come at each step.
_packed, _real_of = planned(pack_number), planned(compute_dtype)


def gradient_norm(gradients: Sequence[Tensor], norm_type: float = 2.0) -> Tensor:
    """The norm of all elements together, in float32 or float64, on the first gradient's Driver."""
    norm, launches = _norm(gradients, _batches(gradients), norm_type, None)
    launch_in_bulk(launches)
    return norm


def norm_of_each(tensors: Sequence[Tensor], norm_type: float) -> Tensor:
    """A vector of their norms, in float32 or float64. They have one dtype and one Driver."""
    _check_order(norm_type)
    like, real = tensors[0], _real_of(tensors[0].dtype)
    expect_floats(tensor=like)
    norms, order = like._new((len(tensors),), real), _packed(norm_type, real)
    if 0 in map(attrgetter("size"), tensors):
        assign(norms, 0)
    launches: list[BulkLaunch] = []
    for batch in _EACH.batches([tensors], [list(map(norms._view, repeat(()), range(len(tensors))))]):
        partials, count = like._new((batch.groups,), real), len(batch.tensors)
        launches += (
            batch.launch("norm_chunks", partials, None, order, _packed(0, INT32), writes=(partials,)),
            batch.launch("norm_finish_each", norms, partials, order, writes=(norms,), groups=count),
        )
    launch_in_bulk(launches)
    return norms


def _norm(
    gradients: Sequence[Tensor], batches: list[Batch], norm_type: float, scale: LossScale | None
) -> tuple[Tensor, list[BulkLaunch]]:
    """With the launches that it still needs."""
    _check_order(norm_type)
    driver = gradients[0].driver if gradients else None
    dtype = FLOAT64 if FLOAT64 in set(map(attrgetter("dtype"), gradients)) else FLOAT32
    alike: dict[tuple[Driver | None, DType], list[Batch]] = defaultdict(list)
    for batch in batches:
        alike[batch.like.driver, _real_of(batch.like.dtype)] += (batch,)
    if list(alike) == [(driver, dtype)]:
        return _norm_of_alike(batches, norm_type, scale)
    norms = []
    for each in alike.values():
        norm, launches = _norm_of_alike(each, norm_type, scale)
        launch_in_bulk(launches)
        norms.append(to_device(norm, dtype, driver=driver))
    if len(norms) > 1:
        return gradient_norm(norms, norm_type), []
    return norms[0] if norms else zeros((), dtype, driver=driver), []


def _norm_of_alike(
    batches: list[Batch], norm_type: float, scale: LossScale | None
) -> tuple[Tensor, list[BulkLaunch]]:
    like = batches[0].like
    driver, real = like.driver, _real_of(like.dtype)
    *starts, total = accumulate(map(attrgetter("groups"), batches), initial=0)
    partials, norm = allocate(driver, (total,), real), allocate(driver, (), real)
    order, scaling = _packed(norm_type, real), scale.state.to(driver) if scale else None
    launches: list[BulkLaunch] = []
    for batch, start in zip(batches, starts, strict=True):
        first = _packed(start, INT32)
        launches += (batch.launch("norm_chunks", partials, scaling, order, first, writes=(partials,)),)
    arguments = partials, norm, order, _packed(total, INT32)
    return norm, [*launches, (driver.runtime, _GRADIENTS.kernel(like, "norm_finish"), 1, arguments, (norm,))]


def clip_norm(
    gradients: Sequence[Tensor],
    max_norm: float,
    norm_type: float,
    finite: bool = False,
    scale: LossScale | None = None,
) -> Tensor:
    """Scale the gradients down to a norm of `max_norm`, and return their norm before. `finite` waits.

    Gradients that carry a loss `scale` keep it, and both norms are those without it.
    """
    _check_limit("max_norm", max_norm)
    batches = _batches(gradients)
    norm, launches = _norm(gradients, batches, norm_type, scale)
    if finite:
        launch_in_bulk(launches)
        launches = []
        if not np.isfinite(value := norm.item()):
            raise GradientError(
                f"the gradients' norm of order {norm_type} is {value}, so they cannot be clipped. "
                "With error_if_nonfinite=False they are scaled by it all the same"
            )
    near, place = norm, (norm.driver, norm.dtype)
    for batch in batches:
        driver, real = batch.like.driver, _real_of(batch.like.dtype)
        if (driver, real) != place:  # then the norm has several parts, and is queued
            near, place = to_device(norm, real, driver=driver), (driver, real)
        launches += (batch.launch("clip", near, pack_number(max_norm, real), writes=batch.tensors),)
    launch_in_bulk(launches)
    return norm


def clip_values(gradients: Sequence[Tensor], clip_value: float) -> None:
    """Clamp every element to ±clip_value. NaN stays NaN."""
    _check_limit("clip_value", clip_value)
    launch_in_bulk(
        [
            batch.launch(
                "clip", None, pack_number(clip_value, _real_of(batch.like.dtype)), writes=batch.tensors
            )
            for batch in _batches(gradients)
        ]
    )


def clear(gradients: Sequence[Tensor]) -> None:
    launch_in_bulk([batch.launch("clear", writes=batch.tensors) for batch in _batches(gradients)])


def _batches(gradients: Sequence[Tensor]) -> list[Batch]:
    def check() -> None:
        for gradient in gradients:
            if not isinstance(gradient, Tensor) or not is_float(gradient.dtype):
                expect_floats(gradient=gradient)

    return _GRADIENTS.batches([gradients], check=check)


def _check_order(norm_type: float) -> None:
    _check_limit("norm_type", norm_type)
    if norm_type == 0:
        raise ArgumentError("norm_type must be above 0, got 0")


def _check_limit(name: str, value: float) -> None:
    if type(value) not in (float, int) and not isinstance(value, Real):
        raise DTypeError(f"{name} must be a number, got {value!r}")
    if not value >= 0:
        raise ArgumentError(f"{name} must not be negative, got {value}")
