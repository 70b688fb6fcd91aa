"""Copies within the device, and between it and the host."""

from typing import Any

import numpy as np
import torch

from ..kernels.pointwise.elementwise import assign, convert, overlaps
from ..opencl import Array, Tensor, View, default_driver, to_device
from ..opencl.dtypes import INT8, INT16, INT32, INT64
from ..opencl.lazy_copies import view_of
from ..opencl.views import tensor_of
from .memory import Declined, bytes_of, expect_writable, in_order, place_of, readable, span

_WORDS = {each.itemsize: each for each in (INT8, INT16, INT32, INT64)}


def copy_(destination: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    if destination.is_cpu:
        return destination.copy_(download(source))
    if source.size() != destination.shape:  # a lazy module's Parameter refuses `shape`
        source = source.expand(destination.shape)
    if not destination.numel():
        return destination
    if not destination.is_contiguous():
        expect_writable(destination)
    is_marked = source.is_neg() != destination.is_neg() or source.is_conj() != destination.is_conj()
    if source.is_meta:
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")
    if source.is_cpu or is_marked:
        upload(destination, source if source.is_cpu else download(source))
    elif source.dtype == destination.dtype:
        _move(_elements(destination), _elements(source))
    else:
        try:
            places = place_of(destination), place_of(source)
        except Declined:
            upload(destination, download(source))
        else:
            _move(*places)
    return destination


def _elements(tensor: torch.Tensor) -> Array:
    """As integers, if no kernel takes their type."""
    try:
        return place_of(tensor)
    except Declined:
        size = tensor.element_size()
    if size in _WORDS:
        return place_of(tensor, _WORDS[size])
    first, shape, strides = view_of(place_of(tensor, INT64))  # complex128
    first._offset *= 2
    return View(first._view((2 * first.size,)), (*shape, 2), (*(2 * each for each in strides), 1))


def _move(destination: Array, source: Array) -> None:
    if isinstance(destination, View):  # its memory's order makes the stores coalesced
        order = sorted(range(len(destination.shape)), key=lambda axis: -destination.strides[axis])  # type: ignore[union-attr]
        destination, source = (_permuted(view_of(each), order) for each in (destination, source))
    if overlaps(tensor_of(destination), tensor_of(source)):
        source = convert(source)
    assign(destination, readable(source))


def _permuted(x: View, order: list[int]) -> Array:
    return in_order(View(x.tensor, *(tuple(each[axis] for axis in order) for each in x[1:])))


def download(tensor: torch.Tensor) -> torch.Tensor:
    """With the same strides, unless those leave gaps."""
    shape, strides = tensor.size(), tensor.stride()
    if not (count := span(shape, strides)):
        return torch.empty_strided(shape, strides, dtype=tensor.dtype, device="cpu")
    if count > tensor.numel():
        raw, strides = convert(_elements(tensor)).get(), None
    else:
        size = tensor.element_size()
        raw = bytes_of(tensor.untyped_storage(), tensor.storage_offset() * size, count * size).get()
    host = torch.from_numpy(raw.reshape(-1).view(np.uint8)).view(tensor.dtype)
    return _marked_as(tensor, host.view(shape) if strides is None else host.as_strided(shape, strides))


def _marked_as(tensor: torch.Tensor, host: torch.Tensor) -> torch.Tensor:
    """PyTorch conjugates and negates some views by a flag alone."""
    host = host.conj() if tensor.is_conj() else host
    return host._neg_view() if tensor.is_neg() else host


def upload(destination: torch.Tensor, host: torch.Tensor) -> None:
    is_ready = host.dtype == destination.dtype and host.is_contiguous()
    if not is_ready or any(each.is_conj() or each.is_neg() for each in (host, destination)):
        stored = torch.empty(destination.shape, dtype=destination.dtype, device="cpu")
        _marked_as(destination, stored).copy_(host)
        host = stored
    place = _elements(destination)
    flat: Any = host.detach().as_strided((host.numel(),), (1,))
    words = flat.view(torch.uint8).numpy().view(tensor_of(place).dtype).reshape(place.shape)
    if isinstance(place, Tensor):
        default_driver().runtime.upload(place, words)
    else:
        _move(place, to_device(words))
