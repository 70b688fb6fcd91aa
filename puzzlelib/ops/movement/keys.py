"""What a key with arrays of integers or bool masks names, for reading and for writing."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...errors import OutOfRangeError
from ...opencl import BOOL, Shape, Tensor
from .indexing import entries_of

ALL = slice(None)


class Key(NamedTuple):
    """It indexes the Tensor seen in `shape`, where the axes under each mask are one."""

    shape: Shape
    entries: list[Any]  # one for each of those axes, and the Nones
    axes: list[int]  # the places of the entries that look up
    sizes: list[int]  # of their axes
    are_apart: bool  # whether other entries stand between them, so that the arrays' axes come first

    @property
    def cuts(self) -> tuple[Any, ...]:
        """The basic index that comes before the look-up."""
        return tuple(ALL if axis in self.axes else entry for axis, entry in enumerate(self.entries))

    @property
    def order(self) -> tuple[int, ...]:
        """Of the axes after the cuts, with those that are looked up first."""
        return *self.axes, *(axis for axis in range(len(self.entries)) if axis not in self.axes)

    def merged(self, shape: Shape) -> tuple[Shape, int]:
        """The shape after cuts and ordering, with one axis for all that are looked up. Then that axis."""
        first = 0 if self.are_apart else self.axes[0]
        return (*shape[:first], math.prod(self.sizes), *shape[first + len(self.axes) :]), first


def has_arrays(key: Any) -> bool:
    return any(map(is_array, key)) if isinstance(key, tuple) else is_array(key)


def is_array(entry: Any) -> bool:
    return isinstance(entry, (Tensor, np.ndarray, list, tuple, range))


def is_mask(entry: Any) -> bool:
    return isinstance(entry, (Tensor, np.ndarray)) and entry.dtype == BOOL


def parsed(x: Tensor, key: Any) -> Key:
    written = tuple(map(_with_mask_as_array, key if isinstance(key, tuple) else (key,)))
    if any(map(is_mask, written)):
        x = x._view(_under_masks(x.shape, written))
    entries = entries_of(x, written)
    own_axes = [place for place, entry in enumerate(entries) if entry is not None]
    axes = [place for place, entry in enumerate(entries) if _looks_up(entry)]
    places = [place for place, entry in enumerate(written) if _looks_up(entry)]
    sizes = [x.shape[own_axes.index(place)] for place in axes]
    return Key(x.shape, entries, axes, sizes, places[-1] - places[0] >= len(places))


def _looks_up(entry: Any) -> bool:
    """Beside an array, an integer counts as one."""
    return entry is not None and entry is not Ellipsis and not isinstance(entry, slice)


def _with_mask_as_array(entry: Any) -> Any:
    first = entry
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if first is entry or not isinstance(first, bool | np.bool_):
        return entry
    try:
        return np.asarray(entry)
    except ValueError:  # which is named with the other bad indices
        return entry


def _under_masks(shape: Shape, written: tuple[Any, ...]) -> Shape:
    widths = [each.ndim if is_mask(each) else int(each is not None and each is not ...) for each in written]
    unnamed, merged, axis = len(shape) - sum(widths), list[int](), 0
    if unnamed < 0 or sum(entry is ... for entry in written) > 1:
        raise OutOfRangeError(f"too many indices for shape {shape}: a mask stands for as many axes as it has")
    for entry, width in zip(written, widths, strict=True):
        sizes = shape[axis : axis + (unnamed if entry is ... else width)]
        if is_mask(entry) and entry.shape != sizes:
            raise OutOfRangeError(f"a mask of shape {entry.shape} does not fit {shape} from axis {axis} on")
        merged += [math.prod(sizes)] if is_mask(entry) else sizes
        axis += len(sizes)
    return *merged, *shape[axis:]
