"""What costs share: their arguments, and how they reduce."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..autograd.nested import map_tensors
from ..autograd.precision import autocast_dtype, widened
from ..errors import ArgumentError, OutOfRangeError
from ..kernels.launch import one_of
from ..kernels.losses.arguments import REDUCTIONS
from ..modules import Module
from ..opencl import FLOAT32, FLOAT64, INT64, Driver, DType, Tensor, is_float, to_device
from ..opencl.host_arrays import uploaded

Values = Tensor | ArrayLike


class Cost(Module):
    _reductions: tuple[str, ...] = REDUCTIONS
    _stays_wide = True
    _takes_host_targets = True  # so the Trainer leaves their upload, and the check before it, to `forward`

    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = one_of("reduction", reduction, self._reductions)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """In mixed precision it computes in float32, to which its targets are then converted too."""
        if autocast_dtype() is not None:
            args, kwargs = map_tensors(widened, (args, kwargs))
        return super().__call__(*args, **kwargs)

    def _register_weight(self, name: str, value: Values | None) -> None:
        """It is float32 unless it comes as a float64 Tensor, since not every device has those."""
        dtype = FLOAT64 if isinstance(value, Tensor) and value.dtype == FLOAT64 else FLOAT32
        self.register_buffer(name, None if value is None else to_device(value, dtype).detach())


def beside(x: Tensor, values: Values) -> Tensor:
    """With x's dtype and, unless it is a Tensor already, on its Driver."""
    return to_device(values, x.dtype, driver=None if isinstance(values, Tensor) else x.driver)


def on_host(values: ArrayLike) -> NDArray[Any]:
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
    host = on_host(labels)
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
    host = on_host(labels)
    if (bad := host[(host != 1) & (host != other)]).size:
        raise OutOfRangeError(f"labels are 1 or {other}, got {bad[0]}")
    return to_device(host, INT64, driver=driver)


def spread(inputs: tuple[Any, ...], names: Sequence[str]) -> tuple[Any, ...]:
    """A cost's inputs, of which the first may be a tuple of a net's outputs, as the Trainer passes them."""
    if inputs and isinstance(inputs[0], tuple | list):
        inputs = (*inputs[0], *inputs[1:])
    if len(inputs) != len(names):
        raise ArgumentError(f"expected the inputs ({', '.join(names)}), got {len(inputs)}")
    return inputs
