"""Checks of the settings that several operations have."""

import numpy as np

from ..errors import DTypeError
from ..opencl import Tensor
from ..opencl.shapes import as_integers, resolve_axis
from .operands import as_tensor


def along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """For an operation along one axis. None flattens x, as in NumPy."""
    x = as_tensor("x", x)
    if axis is None:
        return x.reshape(x.size), 0
    return x, resolve_axis(as_integers([axis], "axis")[0], x.shape)


def as_flag(name: str, value: object) -> bool:
    """Another library's argument in its place must not pass for true."""
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise DTypeError(f"{name} is True or False, got {value!r}")
    return bool(value)
