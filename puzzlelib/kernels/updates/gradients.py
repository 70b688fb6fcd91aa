"""The norm of many gradients, and clipping and clearing them, in a few launches for any number."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real

import numpy as np

from ...errors import ArgumentError, DTypeError, GradientError
from ...opencl import Driver, Tensor, to_device, zeros
from ...opencl.dtypes import FLOAT32, INT32, DType, compute_dtype, is_float, result_dtype
from ..cores.multi_tensor import Batch, MultiTensor
from ..launch import Launch, expect_floats
from ..launch.primitive import pack_number

_GRADIENTS = MultiTensor("updates/gradients.cl")


def gradient_norm(gradients: Sequence[Tensor], norm_type: float = 2.0) -> Tensor:
    """The norm of all elements together, in float32 or float64, on the first gradient's Driver."""
    return _norm(gradients, _batches(gradients), norm_type)


def _norm(gradients: Sequence[Tensor], batches: list[Batch], norm_type: float) -> Tensor:
    _check_limit("norm_type", norm_type)
    if norm_type == 0:
        raise ArgumentError("norm_type must be above 0, got 0")
    driver = gradients[0].driver if gradients else None
    dtype = result_dtype({FLOAT32, *(gradient.dtype for gradient in gradients)})
    alike: dict[tuple[Driver, DType], list[Batch]] = defaultdict(list)
    for batch in batches:
        alike[batch.like.driver, compute_dtype(batch.like.dtype)].append(batch)
    norms = [to_device(_norm_of_alike(each, norm_type), dtype, driver=driver) for each in alike.values()]
    if len(norms) > 1:
        return gradient_norm(norms, norm_type)
    return norms[0] if norms else zeros((), dtype, driver=driver)


def _norm_of_alike(batches: list[Batch], norm_type: float) -> Tensor:
    like = batches[0].like
    real = compute_dtype(like.dtype)
    partials, norm = like._new((sum(batch.groups for batch in batches),), real), like._new((), real)
    start, order = 0, pack_number(norm_type, real)
    for batch in batches:
        batch.launch("norm_chunks", partials._view((batch.groups,), start), order, writes=(partials,))
        start += batch.groups
    finish = Launch(_GRADIENTS.kernel(like, "norm_finish"), 1, pack_number(start, INT32))
    finish(partials, norm, order, writes=(norm,))
    return norm


def clip_norm(gradients: Sequence[Tensor], max_norm: float, norm_type: float, finite: bool = False) -> Tensor:
    """Scale the gradients down to a norm of `max_norm`, and return their norm before. `finite` waits."""
    _check_limit("max_norm", max_norm)
    batches = _batches(gradients)
    norm = _norm(gradients, batches, norm_type)
    if finite and not np.isfinite(value := norm.item()):
        raise GradientError(
            f"the gradients' norm of order {norm_type} is {value}, so they cannot be clipped. "
            "With error_if_nonfinite=False they are scaled by it all the same"
        )
    for batch in batches:
        real = compute_dtype(batch.like.dtype)
        near = to_device(norm, real, driver=batch.like.driver)
        batch.launch("clip", near, pack_number(max_norm, real), writes=batch.tensors)
    return norm


def clip_values(gradients: Sequence[Tensor], clip_value: float) -> None:
    """Clamp every element to ±clip_value. NaN stays NaN."""
    _check_limit("clip_value", clip_value)
    for batch in _batches(gradients):
        batch.launch(
            "clip", None, pack_number(clip_value, compute_dtype(batch.like.dtype)), writes=batch.tensors
        )


def clear(gradients: Sequence[Tensor]) -> None:
    for batch in _batches(gradients):
        batch.launch("clear", writes=batch.tensors)


def _batches(gradients: Sequence[Tensor]) -> list[Batch]:
    for gradient in gradients:
        if not isinstance(gradient, Tensor) or not is_float(gradient.dtype):
            expect_floats(gradient=gradient)
    return _GRADIENTS.batches([((gradient,), (), ()) for gradient in gradients])


def _check_limit(name: str, value: float) -> None:
    if not isinstance(value, Real):
        raise DTypeError(f"{name} must be a number, got {value!r}")
    if not value >= 0:
        raise ArgumentError(f"{name} must not be negative, got {value}")
