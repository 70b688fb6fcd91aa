"""Tensors that are set up once and then kept: constants, and many small ones in one block."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from ...errors import ArgumentError
from ...opencl import Driver, Tensor, default_driver, empty, to_device, zeros
from ...opencl.dtypes import FLOAT32, Number, as_dtype, is_number
from ...opencl.shapes import ShapeLike, as_shape
from ...opencl.trace import if_work_fails
from ..launch.lru import entry_for
from .elementwise import assign

_KEPT = 64  # for each Driver; the one that was used longest ago goes first


def constant(
    shape: ShapeLike,
    value: Number | Sequence[Number] = 1.0,
    dtype: DTypeLike = FLOAT32,
    *,
    driver: Driver | None = None,
) -> Tensor:
    """A Tensor of one value, or of one for each row, that is filled once and then comes from a cache.

    Callers share its memory. If one writes into it, the next gets a new one.
    """
    shape, dtype, values = as_shape(shape), as_dtype(dtype), np.asarray(value)
    if values.shape not in ((), shape[:1]) or not is_number(values.dtype):
        raise ArgumentError(f"expected one number, or one for each row of shape {shape}, got {value!r}")
    key = shape, dtype, values.dtype, values.shape, values.tobytes()
    entry = entry_for(driver or default_driver(), "constants", _KEPT, key)
    tensor: Tensor | None
    tensor, version = entry.value or (None, 0)
    if tensor is None or tensor._storage.version != version:
        tensor = empty(shape, dtype, driver=driver)
        if_work_fails(entry, entry.clear)
        rows = values.reshape(values.shape + (1,) * (len(shape) - 1)) if values.ndim else None
        assign(tensor, values.item() if rows is None else to_device(rows, dtype, driver=tensor.driver))
        entry.value = tensor, tensor._storage.version
    return tensor.detach()


def clear_constants(driver: Driver | None = None) -> None:
    """Return the memory of the cached constants to the pool."""
    (driver or default_driver()).runtime.memo.pop("constants", None)


def shared_array(
    shapes: Mapping[str, ShapeLike], dtype: DTypeLike = FLOAT32, *, driver: Driver | None = None
) -> tuple[Tensor, dict[str, Tensor]]:
    """One flat Tensor of zeros, and by name a view of each shape in it: one launch then covers them all."""
    checked = {name: as_shape(shape) for name, shape in shapes.items()}
    *starts, size = itertools.accumulate(map(math.prod, checked.values()), initial=0)
    flat = zeros(size, dtype, driver=driver)
    return flat, {name: flat._view(checked[name], start) for name, start in zip(checked, starts, strict=True)}
