"""The element types of Tensors, and the type that results from mixing them."""

import functools
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..errors import DTypeError

DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = bool | int | float

FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
INT8, INT32, INT64 = np.dtype(np.int8), np.dtype(np.int32), np.dtype(np.int64)
UINT8, BOOL = np.dtype(np.uint8), np.dtype(np.bool_)

C_NAMES: dict[DType, str] = {
    FLOAT32: "float",
    FLOAT16: "half",
    FLOAT64: "double",
    INT8: "char",
    INT32: "int",
    INT64: "long",
    UINT8: "uchar",
    BOOL: "flag",
}


def as_dtype(dtype: DTypeLike) -> DType:
    try:
        resolved = np.dtype(dtype).newbyteorder("=")
    except TypeError:
        raise DTypeError(f"{dtype!r} is not a dtype") from None
    if resolved not in C_NAMES:
        supported = ", ".join(map(str, C_NAMES))
        raise DTypeError(f"a Tensor cannot hold {resolved}; convert it with astype to one of {supported}")
    return resolved


def compute_dtype(dtype: DType) -> DType:
    """The type that arithmetic runs in: half and the 8-bit types are for storage only."""
    if dtype.itemsize >= 4:
        return dtype
    return FLOAT32 if dtype.kind == "f" else INT32


def result_dtype(dtypes: Iterable[DType], numbers: Iterable[Number] = ()) -> DType:
    """NumPy's promotion, but only float types decide among floats, and without one a float is float32."""
    return _promoted(tuple(dtypes), tuple(map(type, numbers)))


@functools.lru_cache(maxsize=1024)
def _promoted(dtypes: tuple[DType, ...], kinds: tuple[type, ...]) -> DType:
    if floats := [dtype for dtype in dtypes if dtype.kind == "f"]:
        return max(floats, key=lambda dtype: dtype.itemsize)
    if float in kinds:
        return FLOAT32
    promoted = np.result_type(BOOL, *dtypes)
    if promoted == BOOL and int in kinds:
        return INT64
    if promoted.kind == "f":  # no integer type holds both uint64 and a signed one
        return FLOAT32
    return promoted if promoted in C_NAMES else INT32 if promoted.itemsize < 4 else INT64
