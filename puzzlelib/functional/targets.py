"""The targets and weights of losses, which may be host arrays. Those are checked before their upload."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import ArgumentError, OutOfRangeError
from ..opencl import FLOAT32, INT64, Driver, DType, Tensor, is_float, to_device
from ..opencl.host_arrays import uploaded

Values: TypeAlias = Tensor | ArrayLike


def beside(x: Tensor, values: Values) -> Tensor:
    """With x's dtype and, unless it is a Tensor already, on its Driver."""
    return to_device(values, x.dtype, driver=None if isinstance(values, Tensor) else x.driver)


def as_weights(x: Tensor, values: Values | None) -> Tensor | None:
    """A Tensor keeps its type, which the kernels convert."""
    if values is None or isinstance(values, Tensor):
        return values
    return to_device(values, FLOAT32, driver=x.driver)


def _on_host(values: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ArgumentError(
            f"the targets are no array, and may need padding to one length: {error}"
        ) from None


def class_labels(scores: Tensor, labels: Values, ignored: int | None = None) -> Tensor:
    """Host labels are checked before they are uploaded. Floats, which are no labels, follow the scores."""
    if isinstance(labels, Tensor):
        return beside(scores, labels) if is_float(labels.dtype) else labels
    classes = scores.shape[1] if scores.ndim > 1 else None
    return uploaded(_class_labels, labels, classes, ignored, scores.dtype, scores.driver)


def _class_labels(
    labels: ArrayLike, classes: int | None, ignored: int | None, floats: DType, driver: Driver
) -> Tensor:
    host = _on_host(labels)
    if host.dtype.kind not in "iu":
        return to_device(host, floats if is_float(host.dtype) else None, driver=driver)
    host = host.astype(INT64, copy=False)
    if classes is not None and (bad := host[((host < 0) | (host >= classes)) & (host != ignored)]).size:
        raise OutOfRangeError(f"label {bad[0]} is out of range for {classes} classes")
    return to_device(host, driver=driver)


def binary_labels(x: Tensor, labels: Values, other: int) -> Tensor:
    """Labels that are 1 or `other`. They have no gradient, even as floats."""
    return (
        labels.detach() if isinstance(labels, Tensor) else uploaded(_binary_labels, labels, other, x.driver)
    )


def _binary_labels(labels: ArrayLike, other: int, driver: Driver) -> Tensor:
    host = _on_host(labels)
    if (bad := host[(host != 1) & (host != other)]).size:
        raise OutOfRangeError(f"labels are 1 or {other}, got {bad[0]}")
    return to_device(host, INT64, driver=driver)


def sequence_labels(log_probs: Tensor, targets: Values, target_lengths: Values, blank: int) -> Tensor:
    if isinstance(targets, Tensor) or isinstance(target_lengths, Tensor) or log_probs.ndim <= 1:
        return integers(targets, log_probs)
    return uploaded(_checked_labels, targets, target_lengths, log_probs.shape[-1], blank, log_probs.driver)


def _checked_labels(
    labels: ArrayLike, lengths: ArrayLike, classes: int, blank: int, driver: Driver
) -> Tensor:
    """Those that count are checked. What else is wrong, the kernel names."""
    targets, lengths = _on_host(labels), _on_host(lengths)
    if targets.dtype.kind in "iu" and lengths.dtype.kind in "iu":
        if targets.ndim == 2 and lengths.shape == targets.shape[:1]:
            used = targets[np.arange(targets.shape[1]) < lengths[:, None]]
        else:
            used = targets[: lengths.sum()] if targets.ndim == 1 else targets[:0]
        if (bad := used[(used < 0) | (used >= classes) | (used == blank)]).size:
            raise OutOfRangeError(
                f"label {bad[0]} is out of range for {classes} classes, of which {blank} is the blank"
            )
    return _host_integers(targets, driver)


def integers(values: Values, like: Tensor) -> Tensor:
    return values if isinstance(values, Tensor) else uploaded(_host_integers, values, like.driver)


def _host_integers(values: ArrayLike, driver: Driver) -> Tensor:
    host = _on_host(values)
    return to_device(host, INT64 if host.dtype.kind in "iu" or not host.size else None, driver=driver)
