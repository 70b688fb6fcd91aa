"""Finding places: in sorted rows, of elements that are not zero, and of distinct ones."""

import math

from ...opencl import FLOAT32, INT32, INT64, DType, Kernel, Target, Tensor
from ...opencl.dispatch_cache import cached
from ...opencl.shapes import Shape, contiguous_strides
from ..cores.tasks import groups_for
from ..launch import Launch, make_kernel, pack, planned
from ..launch.primitive import pack_number
from ..pointwise.elementwise import elementwise
from ..sparse.sites import counted, for_each
from .gather import take
from .indices import IndexRule
from .sorting import first_in_order


@cached
def search_sorted(rows: Tensor, values: Tensor, after_equals: bool) -> Tensor:
    """Where each value belongs in its row, along the last axis. Both have one dtype. One row serves all."""
    target, places = rows.driver.runtime.target, values._new(dtype=INT64)
    kernel = _kernel(target, "search_sorted", rows.dtype)
    per_row = values.size // max(math.prod(rows.shape[:-1]), 1)
    search = pack(
        kernel, "Search", count=values.size, per_row=per_row, size=rows.shape[-1], after_equals=after_equals
    )
    Launch(kernel, groups_for(target, values.size), search)(rows, values, places, writes=(places,))
    return places


def flat_nonzero(x: Tensor) -> Tensor:
    """The flat positions of the elements that are not zero. It waits for their number."""
    return _flagged("flag_nonzero", x)


def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    positions = flat_nonzero(x)
    return (positions,) if x.ndim == 1 else unravel(positions, x.shape)


def unravel(positions: Tensor, shape: Shape) -> tuple[Tensor, ...]:
    """The coordinates of int64 positions that lie within `shape`."""
    target, found = positions.driver.runtime.target, tuple(positions._new() for _ in shape)
    kernel, groups = _kernel(target, "unravel", FLOAT32), groups_for(target, positions.size)
    for coordinates, size, pitch in zip(found, shape, contiguous_strides(shape), strict=True):
        axis = pack(kernel, "Axis", count=positions.size, pitch=pitch, size=size)
        Launch(kernel, groups, axis)(positions, coordinates, writes=(coordinates,))
    return found


def unique(x: Tensor, with_inverse: bool, with_counts: bool) -> tuple[Tensor, ...]:
    """The distinct values in ascending order, and what else is asked for. It waits for their number."""
    ordered, _ = first_in_order(x._view((x.size,)), 0, x.size, False)
    starts = _flagged("flag_changes", ordered)
    results = [values := take(ordered, 0, starts, IndexRule(x.size))]
    if with_inverse:
        results.append(search_sorted(values, x, False))
    if with_counts:
        results.append(elementwise("subtract", search_sorted(ordered, values, True), starts))
    return tuple(results)


def _flagged(function: str, x: Tensor) -> Tensor:
    """The flat positions at which that kernel sets a flag."""
    target, flags = x.driver.runtime.target, x._new(dtype=INT32)
    launch = Launch(
        _kernel(target, function, x.dtype), groups_for(target, x.size), pack_number(x.size, INT32)
    )
    launch(x, flags, writes=(flags,))
    places, count = counted(flags)
    positions = flags._new((count,), INT64)
    for_each(flags.size, "keep_flagged", None, places, positions)
    return positions


@planned
def _kernel(target: Target, function: str, dtype: DType) -> Kernel:
    return make_kernel(target, ("movement/searching.cl",), function, dtype, vec_size=1)
