"""PyTorch's tensors on our memory, and ours on theirs.

A tensor of the device is a plain torch.Tensor, so sizes, strides, views and lifetime are PyTorch's. Its
storage has the true size and an address that is only a name, and carries our Storage as an attribute.
"""

import itertools
from typing import Any

import numpy as np
import torch

from ..kernels.pointwise.elementwise import assign
from ..opencl import Array, DType, Shape, Tensor, View, default_driver
from ..opencl.dtypes import C_NAMES, FLOAT64, UINT8
from ..opencl.lazy_copies import lazy_copy
from ..opencl.shapes import contiguous_strides
from ..opencl.storage import Storage
from ..opencl.tensor import on_storage
from .device import DEVICE

THEIR_DTYPES: dict[DType, Any] = {each: getattr(torch, each.name) for each in C_NAMES}
_OUR_DTYPES: dict[Any, DType] = {theirs: ours for ours, theirs in THEIR_DTYPES.items()}

# No processor maps these, so C++ that took one for the host's memory would crash rather than compute.
_FIRST_ADDRESS, _SPACING, _ADDRESSES = 1 << 60, 1 << 36, 1 << 26
_numbers = itertools.count()

CPU = torch._C.DispatchKey.CPU
_at_address, _blank = torch._C._construct_storage_from_data_pointer, torch._C._acc.create_empty_tensor
_set = torch.ops.aten.set_.source_Storage_storage_offset._op_dk  # the CPU's, which touches no element


class Declined(Exception):
    """Our kernel does not take these arguments."""


def our_dtype(dtype: Any) -> DType:
    found = _OUR_DTYPES.get(dtype)
    if found is None or (found is FLOAT64 and not default_driver().runtime.target.has_float64):
        raise Declined(f"no kernel takes {dtype} on this device")
    return found


def their_storage(storage: Storage) -> Any:
    address = _FIRST_ADDRESS + next(_numbers) % _ADDRESSES * _SPACING if storage.nbytes else 0
    result = _at_address(address, DEVICE, storage.nbytes)
    result.ours = storage
    return result


def new_storage(nbytes: int) -> Any:
    return their_storage(default_driver().runtime.new_storage(nbytes))


def placed(tensor: torch.Tensor, storage: Any, offset: int, shape: Any, strides: Any) -> torch.Tensor:
    return _set(CPU, tensor, storage, offset, shape, strides)


def span(shape: Any, strides: Any) -> int:
    """From the first element to the last."""
    if 0 in shape:
        return 0
    return int(1 + sum([(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]))


def allocate(shape: Any, strides: Any, dtype: Any) -> torch.Tensor:
    return placed(_blank((), dtype), new_storage(span(shape, strides) * dtype.itemsize), 0, shape, strides)


def theirs(x: Array, alias: torch.Tensor | None = None) -> torch.Tensor:
    """On the same memory. It shares the storage and the version of an `alias`, which lies there too."""
    strides: Shape = ()  # which means contiguous
    shape = x.shape
    if isinstance(x, View):
        x, _, strides = x
    storage = x._storage
    if storage.lazy_copy:
        storage.lazy_copy.settle(storage)
    if alias is not None:
        strides = strides or contiguous_strides(shape)  # or it would keep those of an alias of its shape
        return _set(CPU, alias.detach(), alias.untyped_storage(), x._offset, shape, strides)
    return _set(CPU, _blank((), THEIR_DTYPES[x.dtype]), their_storage(storage), x._offset, shape, strides)


def place_of(tensor: torch.Tensor, dtype: DType | None = None) -> Array:
    """Its elements where they lie, to be written. A View's Tensor is all that it spans."""
    shape, dtype = tuple(tensor.shape), dtype or our_dtype(tensor.dtype)
    storage, offset = tensor.untyped_storage().ours, tensor.storage_offset()
    if tensor.is_contiguous():
        return on_storage(default_driver(), storage, offset, shape, dtype)
    strides = tensor.stride()
    return View(on_storage(default_driver(), storage, offset, (span(shape, strides),), dtype), shape, strides)


def ours(tensor: torch.Tensor) -> Tensor:
    """Its elements, to be read. Kernels that take strides read them where they lie, and others a copy."""
    return readable(place_of(tensor))


def readable(x: Array) -> Tensor:
    return lazy_copy(x, assign) if isinstance(x, View) else x


def bytes_of(storage: Any, start: int = 0, count: int | None = None) -> Tensor:
    size = storage.nbytes() if count is None else count
    return on_storage(default_driver(), storage.ours, start, (size,), np.dtype(UINT8))


def in_order(x: View) -> Array:
    """As a Tensor, if it is contiguous."""
    wanted = contiguous_strides(x.shape)
    if all(size == 1 or a == b for size, a, b in zip(x.shape, x.strides, wanted, strict=True)):
        return x.tensor._view(x.shape)
    return x


def expect_writable(tensor: torch.Tensor) -> None:
    if any(not stride and size > 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True)):
        raise RuntimeError(
            "more than one element of the written-to tensor refers to a single memory location: clone() it"
        )
