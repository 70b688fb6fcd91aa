"""NumPy's basic indexing: integers, slices, None and the ellipsis."""

from typing import Any

import numpy as np

from ...errors import ArgumentError, DTypeError, OutOfRangeError
from ...kernels.pointwise.elementwise import assign as copy_into
from ...opencl import Array, Tensor, View
from ...opencl.lazy_copies import lazy_copy, view_of
from ...opencl.shapes import Shape, as_integers, contiguous_strides
from ..record import Op


def entries_of(x: Tensor, index: Any) -> list[Any]:
    """With a slice for each axis that the index leaves out."""
    entries = list(index) if isinstance(index, tuple) else [index]
    ellipses = [place for place, entry in enumerate(entries) if entry is Ellipsis]
    unnamed = x.ndim - sum(entry is not None and entry is not Ellipsis for entry in entries)
    if unnamed < 0 or len(ellipses) > 1:
        raise OutOfRangeError(f"too many indices in {index!r} for shape {x.shape}")
    place = ellipses[0] if ellipses else len(entries)
    entries[place : place + 1] = [slice(None)] * unnamed
    return entries


def select(x: Tensor, index: Any) -> Array:
    """What `index` names: a Tensor on the same memory if it cuts only leading axes, else a View."""
    view, is_shared = _cut(View(x, x.shape, contiguous_strides(x.shape)), entries_of(x, index))
    return view.tensor._view(view.shape) if is_shared else view


def _cut(x: View, entries: list[Any]) -> tuple[View, bool]:
    """With whether only leading axes are cut."""
    axes = enumerate(zip(x.shape, x.strides, strict=True))
    offset, shape, strides = 0, [], []
    shared, after_slice = True, False
    for entry in entries:
        if entry is None:
            shape.append(1)
            strides.append(0)
            continue
        axis, (size, stride) = next(axes)
        if isinstance(entry, slice):
            start, count, step = _range_of(entry, size)
            offset += start * stride if count else 0
            shape.append(count)
            strides.append(step * stride if step != 1 and count > 1 else stride)
            shared &= step == 1 and (not after_slice or count == size)
            after_slice = True
        else:
            offset += _position(entry, axis, size) * stride
            shared &= not after_slice
    return View(x.tensor._view((0,), offset), tuple(shape), tuple(strides)), shared


def _range_of(entry: slice, size: int) -> tuple[int, int, int]:
    """Its start, count and step. A `range` would pin symbolic sizes."""
    step = 1 if entry.step is None else entry.step
    if (
        isinstance(entry.start, int | None)
        and isinstance(entry.stop, int | None)
        and type(step) is int
        and step > 0
    ):
        start, stop = _clamped(entry.start, 0, size), _clamped(entry.stop, size, size)
        return start, (max(stop - start, 0) + (step - 1)) // step, step
    try:
        chosen = range(size)[entry]
    except (TypeError, ValueError) as error:
        has_tensor = any(isinstance(each, Tensor) for each in (entry.start, entry.stop, entry.step))
        reason = "for a Tensor n, write int(n), which waits for the device" if has_tensor else error
        raise ArgumentError(f"{entry} is no valid slice: {reason}") from None
    return chosen.start, len(chosen), chosen.step


def _clamped(bound: int | None, default: int, size: int) -> int:
    return default if bound is None else max(bound + size, 0) if bound < 0 else min(bound + 0, size)


def _position(entry: Any, axis: int, size: int) -> int:
    if isinstance(entry, bool) or not isinstance(entry, int | np.integer):
        raise DTypeError(
            "a Tensor is indexed by integers, slices, None, ... and arrays of integers or of bool; "
            f"got {type(entry).__name__}"
        )
    if not -size <= entry < size:
        raise OutOfRangeError(f"index {entry} is out of range for axis {axis} of size {size}")
    return as_integers([entry], "an index")[0] % size


def _slice(x: Tensor, key: Any) -> Tensor:
    selected = select(x, key)
    if isinstance(selected, Tensor):
        return selected
    return lazy_copy(_cut(view_of(x), entries_of(x, key))[0] if x._storage.lazy_copy else selected, copy_into)


def _slice_backward(dy: Tensor, x_shape: Shape, key: Any) -> Tensor:
    dx = dy._new(x_shape).fill(0)
    copy_into(select(dx, key), dy)
    return dx


sliced = Op(
    "slice", _slice, {"x": _slice_backward}, dtype_rule="promoted", create_graph="linear", in_json=False
)
