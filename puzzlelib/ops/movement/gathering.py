"""Look-ups by arrays of integers: `gather`, and NumPy's indexing with them and with bool masks."""

import math
from typing import Any

import numpy as np

from ...errors import ArgumentError, OutOfRangeError
from ...kernels.launch import expect_tensor
from ...kernels.movement import gather as kernels
from ...kernels.movement.indices import IndexRule, Indices, on_device
from ...kernels.pointwise.elementwise import elementwise
from ...opencl import Driver, Shape
from ...opencl.shapes import resolve_axis
from ...opencl.tensor import Tensor
from ..record import Op, composite
from .indexing import sliced
from .keys import ALL, Key, has_arrays, is_mask, parsed
from .sorting import flat_nonzero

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
    wanted = reached_shape(x, axis, indices)
    return gather_elements(x if wanted == x.shape else x[tuple(map(slice, wanted))], axis, indices)


def reached_shape(x: Tensor, axis: int, indices: Tensor) -> Shape:
    """Of the corner of x that indices along an axis can name."""
    wanted = tuple(x.shape[axis] if each == axis else size for each, size in enumerate(indices.shape))
    if indices.ndim != x.ndim or any(size > own for size, own in zip(wanted, x.shape, strict=True)):
        raise ArgumentError(
            f"indices need the axes of x {x.shape}, none larger but axis {axis}: got shape {indices.shape}"
        )
    return wanted


@composite(in_json=False)
def index(x: Tensor, key: Any) -> Tensor:
    """x[key]. Arrays broadcast together, and their axes come first if other entries stand between them."""
    if not has_arrays(key):
        return sliced(x, key)
    key = parsed(x, key)
    x, cuts = x if key.shape == x.shape else x.reshape(key.shape), key.cuts
    x = x if all(entry == ALL for entry in cuts) else sliced(x, cuts)
    indices, rule = flat_indices(key, x.driver)
    x = x.transpose(key.order) if key.are_apart else x
    shape, axis = key.merged(x.shape)
    return take(x if len(key.axes) == 1 else x.reshape(shape), axis, indices, rule)


def flat_indices(key: Key, driver: Driver) -> tuple[Tensor, IndexRule]:
    """Into one axis that merges those that the key looks up."""
    entries, rules = [key.entries[axis] for axis in key.axes], [IndexRule(n, wraps=True) for n in key.sizes]
    arrays = [on_device(_as_integers(each), rule, driver) for each, rule in zip(entries, rules, strict=True)]
    if len(arrays) == 1:
        return arrays[0], rules[0]._replace(distinct=is_mask(entries[0]))
    return ravel_indices(arrays, rules), IndexRule(math.prod(key.sizes))


def _as_integers(entry: Any) -> Any:
    if not is_mask(entry):
        return entry
    return flat_nonzero(entry) if isinstance(entry, Tensor) else np.flatnonzero(entry)


def _ravel_indices(arrays: list[Tensor], rules: list[IndexRule]) -> Tensor:
    """The indices into several axes as indices into one that merges them."""
    try:
        np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise OutOfRangeError(f"indices of shapes {shapes} do not broadcast together") from None
    flat = kernels.resolve(arrays[0], rules[0])
    for array, rule in zip(arrays[1:], rules[1:], strict=True):
        own = kernels.resolve(array, rule)
        flat = elementwise("add", elementwise("multiply", flat, rule.size), own)
        flat = elementwise("if_equal", own, -1, -1, flat)  # or a bad one would name another element
    return flat


ravel_indices = Op("ravel_indices", _ravel_indices, {"arrays": None}, dtype_rule="promoted", in_json=False)
