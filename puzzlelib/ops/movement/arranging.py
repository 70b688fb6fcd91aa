"""Axes of size 1, broadcasts, flips, rolls, repeats and triangles."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...errors import ArgumentError, DTypeError
from ...kernels.launch.layouts import layout_of
from ...kernels.movement.roll import roll as rolled
from ...kernels.movement.triangle import triangle
from ...kernels.pointwise.elementwise import assign
from ...opencl import Shape, ShapeLike, Tensor, View
from ...opencl.lazy_copies import lazy_copy, view_of
from ...opencl.shapes import Axes, as_integers, as_shape, pad_shape, resolve_axes, resolve_axis
from ..operands import as_tensor
from ..record import Op, composite

_ANY_TYPE: dict[str, Any] = {"dtype_rule": "promoted", "in_json": False}
_RECORD: dict[str, Any] = _ANY_TYPE | {"method": True, "create_graph": "operations"}


def _integer(name: str, value: Any) -> int:
    if not isinstance(value, int | np.integer):
        raise DTypeError(f"{name} must be an integer, got {value!r}")
    return as_integers([value], name)[0]


@composite(method=True, **_ANY_TYPE)
def squeeze(x: Tensor, axis: Axes = None) -> Tensor:
    """The same memory without these axes, which must have size 1. By default, without all that have."""
    x = as_tensor("x", x)
    axes = [each for each in resolve_axes(axis, x.shape) if axis is not None or x.shape[each] == 1]
    if any(x.shape[each] != 1 for each in axes):
        raise ArgumentError(f"only an axis of size 1 can be squeezed, got axis {axis} of shape {x.shape}")
    return x.reshape([size for each, size in enumerate(x.shape) if each not in axes])


@composite(**_ANY_TYPE)
def expand_dims(x: Tensor, axis: int | Sequence[int]) -> Tensor:
    """The same memory with new axes of size 1, at these places of the result."""
    x, added = as_tensor("x", x), as_integers(axis, "axis")
    shape = list(x.shape)
    for place in sorted(resolve_axes(added, x.shape + (1,) * len(added))):
        shape.insert(place, 1)
    return x.reshape(shape)


def _broadcast(x: Tensor, shape: Shape) -> Tensor:
    sizes = zip(pad_shape(x.shape, len(shape)), shape, strict=True)
    if x.ndim > len(shape) or any(own != size and own != 1 for own, size in sizes):
        raise ArgumentError(f"cannot broadcast {x.shape} to {shape}")
    source = view_of(x)
    return lazy_copy(View(source.tensor, shape, layout_of(source).strides_in(shape)), assign)


broadcast = Op("broadcast_to", _broadcast, {"x": lambda dy: dy}, **_RECORD)


@broadcast.entry
def broadcast_to(x: Tensor, shape: ShapeLike) -> Tensor:
    """A copy of x, repeated along new leading axes and those of size 1. It is made only if it is needed."""
    y: Tensor = broadcast.apply(as_tensor("x", x), as_shape(shape))
    return y


def _flip(x: Tensor, axis: Any = None) -> Tensor:
    tensor, shape, strides = view_of(x)
    axes = [each for each in axis if shape[each] > 1] if x.size else []
    last = sum((shape[each] - 1) * strides[each] for each in axes)
    steps = tuple(-step if each in axes else step for each, step in enumerate(strides))
    return lazy_copy(View(tensor._view((0,), last), shape, steps), assign)


flipping: Op = Op("flip", _flip, {"x": lambda dy, axis: flipping(dy, axis)}, **_RECORD)


@flipping.entry
def flip(x: Tensor, axis: Axes = None) -> Tensor:
    """A copy in reverse order along these axes; by default, along all."""
    x = as_tensor("x", x)
    y: Tensor = flipping.apply(x, resolve_axes(axis, x.shape))
    return y


rolling: Op = Op(
    "roll",
    lambda x, shift, axis=None: rolled(x, shift, axis),
    {"x": lambda dy, shift, axis: rolling(dy, tuple(map(operator.neg, shift)), axis)},
    **_RECORD,
)


@rolling.entry
def roll(x: Tensor, shift: int | Sequence[int], axis: Axes = None) -> Tensor:
    """As numpy.roll: what is shifted past the end comes in at the start. With no axis, x counts as flat."""
    x, shifts = as_tensor("x", x), as_integers(shift, "shift")
    if axis is None:
        return roll(x.reshape(x.size), shifts, 0).reshape(x.shape)
    axes = tuple(resolve_axis(each, x.shape) for each in as_integers(axis, "axis"))
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    if len(shifts) != len(axes):
        raise ArgumentError(f"roll takes a shift for each axis, got shift {shift} and axis {axis}")
    y: Tensor = rolling.apply(x, shifts, axes)
    return y


@composite(**_ANY_TYPE)
def repeat(x: Tensor, repeats: int | ArrayLike, axis: int | None = None) -> Tensor:
    """As numpy.repeat and torch.repeat_interleave: each element so many times in a row. See also `tile`.

    With no axis, x is flattened. `repeats` may have a count for each element along the axis. If it is a
    Tensor, the call waits for the device, as the result's shape depends on it.
    """
    x = as_tensor("x", x)
    if axis is None:
        x, axis = x.reshape(x.size), 0
    axis = resolve_axis(_integer("axis", axis), x.shape)
    counts = as_integers(repeats.get() if isinstance(repeats, Tensor) else repeats, "repeats")
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if any(count < 0 for count in counts):
        raise ArgumentError(f"repeats must not be negative, got {min(counts)}")
    if len(counts) == 1:
        copies = broadcast_to(expand_dims(x, axis + 1), (*before, size, *counts, *after))
        return copies.reshape(*before, size * counts[0], *after)
    if len(counts) != size:
        raise ArgumentError(f"axis {axis} of shape {x.shape} needs {size} repeats or one, got {len(counts)}")
    return x[(*[slice(None)] * axis, np.arange(size).repeat(np.array(counts, np.intp)))]


def _triangle(name: str, upper: bool) -> Op:
    derivatives = {"x": lambda dy, k: op(dy, k)}
    op: Op = Op(name, lambda x, k=0: triangle(x, k, upper), derivatives, **_RECORD)
    return op


lower_triangle, upper_triangle = _triangle("tril", upper=False), _triangle("triu", upper=True)


@lower_triangle.entry
def tril(x: Tensor, k: int = 0) -> Tensor:
    """A copy with zeros above diagonal k of the last two axes. 0 is the main one, and 1 lies above it."""
    y: Tensor = lower_triangle.apply(as_tensor("x", x), _integer("k", k))
    return y


@upper_triangle.entry
def triu(x: Tensor, k: int = 0) -> Tensor:
    """A copy with zeros below diagonal k of the last two axes. 0 is the main one, and 1 lies above it."""
    y: Tensor = upper_triangle.apply(as_tensor("x", x), _integer("k", k))
    return y
