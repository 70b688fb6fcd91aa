"""Making, resizing, viewing and copying tensors. These take any dtype."""

import functools
import math
from typing import Any

import torch

from ...kernels.pointwise.elementwise import assign
from ...kernels.pointwise.ranges import arange
from ...opencl import BOOL, is_float
from ...opencl.shapes import contiguous_strides
from ..device import KEY, expect_own
from ..memory import CPU, Declined, allocate, new_storage, our_dtype, place_of, placed, span, theirs
from ..registry import ATEN, on_their_tensors
from ..schemas import overloads
from ..storages import resize_storage
from ..transfers import copy_, download

aten = torch.ops.aten

# The CPU's kernels of these touch no element.
_VIEWS = "as_strided view.default _reshape_alias unfold view_as_real view_as_complex is_set_to"
_SETS = "set_.source_Tensor set_.source_Storage"
for _op in (op for name in f"{_VIEWS} {_SETS}".split() for op in overloads(name)):
    ATEN.impl(_op, functools.partial(_op._op_dk, CPU), KEY)

ATEN.impl("copy_", copy_, KEY)
ATEN.impl("_copy_from", lambda source, destination, non_blocking=False: copy_(destination, source), KEY)
ATEN.impl("_copy_from_and_resize", lambda source, to: copy_(to.resize_(source.shape), source), KEY)
ATEN.impl("_local_scalar_dense", lambda x: download(x).item(), KEY)
ATEN.impl("set_", lambda x: placed(x, new_storage(0), 0, (0,), (1,)), KEY)
ATEN.impl("record_stream", lambda x, stream: None, KEY)  # there is one
ATEN.impl("_lazy_clone", lambda x: x.clone(), KEY)  # PyTorch's would copy on the host, at the first write


def _strides(size: Any, memory_format: Any) -> Any:
    if memory_format is None or memory_format == torch.contiguous_format:
        return contiguous_strides(tuple(max(each, 1) for each in size) if 0 in size else tuple(size))
    return torch.empty(size, device="meta", memory_format=memory_format).stride()


@on_their_tensors("empty_strided")
def empty_strided(
    size: Any, stride: Any, dtype: Any = None, device: Any = None, pin_memory: Any = None, **_: Any
) -> torch.Tensor:
    expect_own(device)
    if pin_memory:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    if size and min(*size, *stride) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension or stride: {size}, {stride}")
    return allocate(size, stride, dtype or torch.get_default_dtype())


@on_their_tensors("empty.memory_format")
def empty(size: Any, memory_format: Any = None, **options: Any) -> torch.Tensor:
    return empty_strided(size, _strides(size, memory_format), **options)


@on_their_tensors("_efficientzerotensor")
def zeros(size: Any, **options: Any) -> torch.Tensor:
    return empty(size, **options).zero_()


@on_their_tensors("set_.source_Storage_storage_offset")
def set_(x: torch.Tensor, storage: Any, offset: int, size: Any, stride: Any = ()) -> torch.Tensor:
    stride = stride or _strides(size, None)
    if storage.device == x.device and len(size) == len(stride):  # or else PyTorch refuses
        _make_room(storage, offset, span(size, stride), x.dtype)
    return placed(x, storage, offset, size, stride)


def _make_room(storage: Any, offset: int, count: int, dtype: Any) -> None:
    if count and (needed := (offset + count) * dtype.itemsize) > storage.nbytes():
        resize_storage(storage, needed)


@on_their_tensors("resize_")
def resize_(x: torch.Tensor, size: Any, memory_format: Any = None) -> torch.Tensor:
    if tuple(size) == x.shape and memory_format is None:
        return x
    storage, offset = x.untyped_storage(), x.storage_offset()
    _make_room(storage, offset, math.prod(size), x.dtype)
    return placed(x, storage, offset, size, _strides(size, memory_format))


@on_their_tensors("_to_copy")
def to_copy(x: torch.Tensor, non_blocking: bool = False, **options: Any) -> torch.Tensor:
    """Without `non_blocking`, which would ask for pinned memory. Uploads never wait anyway."""
    return aten._to_copy.default._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, x, **options)


@on_their_tensors("fill_.Scalar", "fill_.Tensor", "zero_")
def fill_(x: torch.Tensor, value: Any = 0) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        if value.ndim:
            raise RuntimeError(
                f"fill_ only supports 0-dimension value tensor but got {value.ndim} dimensions"
            )
        if not value.is_cpu:
            copy_(_unexpanded(x), value)
            return x
        value = value.item()
    target = _unexpanded(x)
    try:
        place, dtype = place_of(target), our_dtype(x.dtype)
    except Declined:
        place = None
    if place is None or isinstance(value, complex):
        copy_(target, torch.full((), value, dtype=x.dtype, device="cpu"))
    else:
        # PyTorch decides what a number becomes in the type, or that it does not fit.
        is_plain = value == 0 or dtype == BOOL or (is_float(dtype) and abs(value) < 1e4)
        assign(place, value if is_plain else torch.full((), value, dtype=x.dtype, device="cpu").item())
    return x


def _unexpanded(x: torch.Tensor) -> torch.Tensor:
    if x.is_contiguous():
        return x
    sizes = [size if stride else min(size, 1) for size, stride in zip(x.shape, x.stride(), strict=True)]
    return x.as_strided(sizes, x.stride())


@on_their_tensors("arange.start_out")
def arange_out(start: Any, end: Any, step: Any = 1, *, out: torch.Tensor) -> torch.Tensor:
    dtype = our_dtype(out.dtype)
    if (end - start) * step < 0:
        raise RuntimeError("upper bound and lower bound inconsistent with step sign")
    values = theirs(arange(start, end, step, dtype))
    if out.untyped_storage().nbytes():
        return copy_(out.resize_(values.shape), values)
    return out.set_(values)
