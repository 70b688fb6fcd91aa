"""Bringing a batch to a net."""

from typing import Any

import numpy as np

from ..autograd.nested import WithFeatures
from ..opencl import Driver, Tensor, to_device
from ..opencl.dtypes import C_NAMES, FLOAT32, INT16, INT64, UINT8, DType, is_float
from ..opencl.host_arrays import HostArray


def upload(value: Any, driver: Driver, floats: DType = FLOAT32, *, pixels: bool = False) -> Any:
    """A host array as the net wants it: floats in its own type, and with `pixels`, bytes as floats too."""
    if isinstance(value, WithFeatures):
        return value.replace_feature(upload(value.features, driver, floats))
    if isinstance(value, Tensor):
        converted = value.dtype != floats and (is_float(value.dtype) or (pixels and value.dtype == UINT8))
        return value.astype(floats) if converted else value
    array = value if type(value) is HostArray else np.asarray(value)
    if is_float(array.dtype) or (pixels and array.dtype == UINT8):
        return to_device(array, floats, driver=driver)
    widened = array.dtype.kind in "iu" and (array.dtype not in C_NAMES or array.dtype == INT16)
    return to_device(array, INT64 if widened else None, driver=driver)
