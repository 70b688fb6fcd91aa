"""PyTorch's conventions for arguments, in our terms."""

from typing import Any

from ..errors import ArgumentError, DTypeError
from ..kernels.pointwise.elementwise import convert
from ..opencl import BOOL, DType, Tensor, compute_dtype, is_float
from ..opencl.shapes import resolve_axes, resolve_axis


def axes_of(x: Tensor, dim: Any) -> Any:
    """No axes mean all, and a Tensor without any counts as having one."""
    if dim is None or dim == ():
        return None
    if x.shape:
        return dim
    resolve_axes(dim, (1,))
    return None


def along(x: Tensor, dim: int) -> tuple[Tensor, int]:
    """With at least one axis, and `dim` counted from the front."""
    x = x if x.shape else x._view((1,))
    return x, resolve_axis(dim, x.shape)


def as_dtype(x: Tensor, dtype: DType | None) -> Tensor:
    return x if dtype is None or x.dtype == dtype else convert(x, dtype)


def wide(x: Any) -> Any:
    """Statistics, and the parameters of norms, are at least float32."""
    return None if x is None else as_dtype(x, compute_dtype(x.dtype))


def expect_float(x: Tensor) -> Tensor:
    if not is_float(x.dtype):
        raise DTypeError(f"it does not take {x.dtype}")
    return x


def expect_integers(indices: Tensor, axes: int) -> Tensor:
    if indices.dtype.kind != "i" or indices.ndim != axes:
        raise ArgumentError(
            f"expected integers with {axes} axes, got {indices.dtype} of shape {indices.shape}"
        )
    return indices


def as_element(number: Any, dtype: DType) -> Any:
    return number if is_float(dtype) else bool(number) if dtype == BOOL else int(number)


def per_axis(values: Any, rank: int) -> Any:
    """One value stands for all axes."""
    return values * rank if len(values) == 1 else values
