"""Look-ups by arrays of integers: `gather`, and NumPy's indexing with them."""

import math
from typing import Any

import numpy as np

from ...errors import ArgumentError, OutOfRangeError
from ...kernels.launch import expect_tensor
from ...kernels.movement import gather as kernels
from ...kernels.movement.indices import IndexRule, Indices, on_device
from ...kernels.pointwise.elementwise import elementwise
from ...opencl.shapes import resolve_axis
from ...opencl.tensor import Tensor
from ..record import Op, composite
from .indexing import entries_of, sliced

gather_elements = Op(
    "gather_elements",
    kernels.gather,
    {"x": lambda dy, axis, indices, x_shape: kernels.gather_backward(dy, axis, indices, x_shape[axis])},
    create_graph="linear",
    dtype_rule="promoted",
    in_json=False,
)
take = Op(
    "take",
    kernels.take,
    {"x": lambda dy, axis, indices, rule, x_shape: kernels.take_backward(dy, axis, indices, rule, x_shape)},
    create_graph="linear",
    dtype_rule="promoted",
    in_json=False,
)


@composite(in_json=False)
def gather(x: Tensor, axis: int, indices: Indices) -> Tensor:
    """As torch.gather: for axis 1, y[i, j, k] = x[i, indices[i, j, k], k].

    An index out of range raises OutOfRangeError: at once in a host array, and at the next wait in a Tensor.
    """
    expect_tensor("x", x)
    axis = resolve_axis(axis, x.shape)
    indices = on_device(indices, IndexRule(x.shape[axis]), x.driver)
    wanted = tuple(x.shape[axis] if each == axis else size for each, size in enumerate(indices.shape))
    if indices.ndim != x.ndim or any(size > own for size, own in zip(wanted, x.shape, strict=True)):
        raise ArgumentError(
            f"indices need the axes of x {x.shape}, none larger but axis {axis}: got shape {indices.shape}"
        )
    return gather_elements(x if wanted == x.shape else x[tuple(map(slice, wanted))], axis, indices)


@composite(in_json=False)
def index(x: Tensor, key: Any) -> Tensor:
    """x[key]. Arrays broadcast together, and their axes come first if other entries stand between them."""
    written = key if isinstance(key, tuple) else (key,)
    if not any(map(_is_array, written)):
        return sliced(x, key)
    entries = entries_of(x, key)
    axes = [axis for axis, entry in enumerate(entries) if _looks_up(entry)]
    rest = tuple(slice(None) if axis in axes else entry for axis, entry in enumerate(entries))
    x = x if all(entry == slice(None) for entry in rest) else sliced(x, rest)
    rules = [IndexRule(x.shape[axis], wraps=True) for axis in axes]
    arrays = [on_device(entries[axis], rule, x.driver) for axis, rule in zip(axes, rules, strict=True)]
    if len(axes) == 1:
        return take(x, axes[0], arrays[0], rules[0])

    places, first = [place for place, entry in enumerate(written) if _looks_up(entry)], axes[0]
    if places[-1] - places[0] >= len(places):
        x, first = x.transpose(*axes, *(axis for axis in range(x.ndim) if axis not in axes)), 0
    size = math.prod(rule.size for rule in rules)
    x = x.reshape(*x.shape[:first], size, *x.shape[first + len(axes) :])
    return take(x, first, ravel_indices(arrays, rules), IndexRule(size))


def _is_array(entry: Any) -> bool:
    return isinstance(entry, Tensor | np.ndarray | list | tuple | range)


def _looks_up(entry: Any) -> bool:
    """Beside an array, an integer counts as one."""
    return entry is not None and entry is not Ellipsis and not isinstance(entry, slice)


def _ravel_indices(arrays: list[Tensor], rules: list[IndexRule]) -> Tensor:
    """The indices into several axes as indices into one that merges them."""
    try:
        np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise OutOfRangeError(f"indices of shapes {shapes} do not broadcast together") from None
    flat = kernels.resolve(arrays[0], rules[0])
    for array, rule in zip(arrays[1:], rules[1:], strict=True):
        flat = elementwise("add", elementwise("multiply", flat, rule.size), kernels.resolve(array, rule))
    return flat


ravel_indices = Op("ravel_indices", _ravel_indices, {"arrays": None}, dtype_rule="promoted", in_json=False)
