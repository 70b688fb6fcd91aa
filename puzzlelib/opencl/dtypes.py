"""The element types of Tensors, and the type that results from mixing them."""

import functools
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from ..errors import DTypeError

DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = bool | int | float

FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
bfloat16: Any = ml_dtypes.bfloat16
BFLOAT16: DType = np.dtype(bfloat16)
Real.register(bfloat16)  # as NumPy's own scalars are
INT8, INT16, INT32, INT64 = map(np.dtype, (np.int8, np.int16, np.int32, np.int64))
UINT8, BOOL = np.dtype(np.uint8), np.dtype(np.bool_)

NARROW_FLOATS = FLOAT16, BFLOAT16  # for storage only: they compute in float32

C_NAMES: dict[DType, str] = {
    FLOAT32: "float",
    FLOAT16: "half",
    BFLOAT16: "bf16",
    FLOAT64: "double",
    INT8: "char",
    INT16: "short",
    INT32: "int",
    INT64: "long",
    UINT8: "uchar",
    BOOL: "flag",
}
STRUCT_CODES = {FLOAT32: "f", FLOAT64: "d", INT32: "i", INT64: "q"}  # of the types that arithmetic runs in


# One object for each, so that comparing and hashing them is quick.
_CANONICAL: dict[Any, DType] = {key: each for each in C_NAMES for key in (each, each.type)}


def as_dtype(dtype: DTypeLike) -> DType:
    if isinstance(dtype, (np.dtype, type)) and dtype in _CANONICAL:
        return _CANONICAL[dtype]
    try:
        resolved = np.dtype(dtype).newbyteorder("=")
    except TypeError:
        advice = ": a shape is one argument, as in zeros((2, 3))" if isinstance(dtype, int) else ""
        raise DTypeError(f"{dtype!r} is not a dtype{advice}") from None
    if resolved not in C_NAMES:
        supported = ", ".join(map(str, C_NAMES))
        raise DTypeError(f"a Tensor cannot hold {resolved}; convert it with astype to one of {supported}")
    return _CANONICAL[resolved]


@functools.cache
def is_float(dtype: DType) -> bool:
    """NumPy does not count bfloat16 as one."""
    return dtype.kind == "f" or dtype.type is bfloat16


def is_number(dtype: DType) -> bool:
    return dtype.kind in "fiub" or dtype.type is bfloat16


def rounded(number: Number, dtype: DType) -> float:
    """As a float type would store it."""
    with np.errstate(over="ignore"):
        return float(dtype.type(float(number)))


def main_float(dtypes: Sequence[DType]) -> DType:
    """That of a net whose Parameters have these. The norms of a narrow one are float32."""
    return next((each for each in (*NARROW_FLOATS, *dtypes) if each in dtypes), FLOAT32)


@functools.cache
def compute_dtype(dtype: DType) -> DType:
    """The type that arithmetic runs in: those of 8 and 16 bits are for storage only."""
    if dtype.itemsize >= 4:
        return dtype
    return FLOAT32 if is_float(dtype) else INT32


def result_dtype(dtypes: Iterable[DType], numbers: Iterable[Number] = ()) -> DType:
    """For Tensors: NumPy's promotion, but only float types decide among floats, and a number is float32.

    int8 with uint8 is int32, so int16 comes only from int16.
    """
    return _result_dtype(tuple(dtypes), tuple(map(type, numbers)))


@functools.lru_cache(maxsize=1024)
def _result_dtype(dtypes: tuple[DType, ...], kinds: tuple[type, ...]) -> DType:
    result = torch_result_dtype(dtypes, (), [kind() for kind in kinds if kind in (int, float)])
    return INT32 if result == INT16 and INT16 not in dtypes else result


def torch_result_dtype(
    dtypes: Iterable[DType], zero_dim: Iterable[DType] = (), numbers: Iterable[Number] = ()
) -> DType:
    """PyTorch's promotion. Tensors of no axes, then numbers, count only if they are of a higher category."""
    of_numbers = [{bool: BOOL, int: INT64}.get(type(each), FLOAT32) for each in numbers]
    return max((_common(list(group)) for group in (dtypes, zero_dim, of_numbers)), key=_category)


def _category(dtype: DType) -> int:
    return 2 if is_float(dtype) else int(dtype != BOOL)


def _common(dtypes: list[DType]) -> DType:
    if floats := set(filter(is_float, dtypes)):
        return floats.pop() if len(floats) == 1 else FLOAT64 if FLOAT64 in floats else FLOAT32
    common = np.result_type(BOOL, *dtypes)
    if common.kind == "f":  # no integer type holds both uint64 and a signed one
        return FLOAT32
    return common if common in C_NAMES else INT32 if common.itemsize < 4 else INT64
