"""Gathers along one axis, and the scatters that are their gradients. A bad index gives zeros and a fault."""

import math

from ...opencl import Shape, Target, Tensor, View
from ...opencl.dispatch_cache import cached
from ...opencl.dtypes import FLOAT32, INT32, NARROW_FLOATS, DType
from ...opencl.faults import FAULTS
from ...opencl.lazy_copies import view_of
from ...opencl.shapes import contiguous_strides
from ..cores.segments import scatter_sum, segment_sum
from ..cores.tasks import cut_rows
from ..launch import Launch, make_kernel, pack, planned, vec_size_for
from ..pointwise.elementwise import convert
from .axes import transpose
from .indices import IndexRule, readable

_LONGEST_CHAIN = 2048  # of float additions into one element


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The shape as three axes, with `axis` in the middle."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


@cached
def take(x: Tensor, axis: int, indices: Tensor, rule: IndexRule) -> Tensor:
    """The slices of x that `indices` name along `axis`, which the indices' own axes replace."""
    (outer, _, inner), indices = around(x.shape, axis), readable(indices)
    y = x._new(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])
    launch = _plan(x.driver.runtime.target, x.dtype, indices.dtype, rule, (outer, indices.size, inner), True)
    no_places = (None,) if inner == 1 else ()
    launch(x, indices, FAULTS, y, *no_places, writes=(y,))
    return y


def take_backward(dy: Tensor, axis: int, indices: Tensor, rule: IndexRule, shape: Shape) -> Tensor:
    """The gradient of `take` from a Tensor of `shape`."""
    outer, size, inner = around(shape, axis)
    rows = _swapped(dy._view((outer, indices.size, inner)))._view((indices.size, outer * inner))
    keys = resolve(indices, rule)
    sums = segment_sum(rows, keys, None, size) if rule.distinct else scatter_sum(rows, keys, size)
    return _swapped(sums._view((size, outer, inner)))._view(shape)


@cached
def gather(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """The elements of x that `indices` name along `axis`. Their other axes are those of x."""
    (outer, size, inner), rule = around(x.shape, axis), IndexRule(x.shape[axis])
    if is_same_along_rows(indices, axis):
        rows, _ = destinations_of(indices, axis, rule)
        found = take(x._view((outer * size, inner)), 0, rows, IndexRule(outer * size, ignored=-1))
        return found._view(indices.shape)
    y, indices = x._new(indices.shape), readable(indices)
    launch = _plan(x.driver.runtime.target, x.dtype, indices.dtype, rule, around(indices.shape, axis), False)
    launch(x, indices, FAULTS, y, None, writes=(y,))
    return y


def gather_backward(dy: Tensor, axis: int, indices: Tensor, size: int, *, distinct: bool = False) -> Tensor:
    """The gradient of `gather` from an axis of `size`. `distinct` promises that nothing was taken twice."""
    shape = (*dy.shape[:axis], size, *dy.shape[axis + 1 :])
    outer, count, inner = around(dy.shape, axis)
    if inner == 1 and adds_in_rows(dy, count):
        dx = dy._new(shape)
        scatter_rows(dy._view((outer, count)), indices, dx._view((outer, size)), adds=True)
        return dx
    keys, width = destinations_of(indices, axis, IndexRule(size))
    rows, destinations = dy._view((keys.size, width)), math.prod(shape) // width
    if distinct or dy.shape[axis] == 1:
        return segment_sum(rows, keys, None, destinations)._view(shape)
    return scatter_sum(rows, keys, destinations)._view(shape)


def is_same_along_rows(indices: Tensor, axis: int) -> bool:
    """Whether they are a lazy broadcast along all later axes, as one index for all features of a node is."""
    _, shape, strides = view_of(indices)
    later = [stride for size, stride in zip(shape[axis + 1 :], strides[axis + 1 :], strict=True) if size != 1]
    return bool(later) and not any(later)


def destinations_of(indices: Tensor, axis: int, rule: IndexRule) -> tuple[Tensor, int]:
    """What indices along an axis name, as rows of a matrix or −1. Then the width of those rows.

    That is 1 unless `is_same_along_rows`, which leaves so many times fewer keys to sort.
    """
    (outer, count, inner), width = around(indices.shape, axis), 1
    if is_same_along_rows(indices, axis):
        tensor, shape, strides = view_of(indices)
        once = View(tensor, shape[: axis + 1], strides[: axis + 1])
        is_dense = once.strides == contiguous_strides(once.shape)
        indices, inner, width = tensor._view(once.shape) if is_dense else convert(once), 1, inner
    return places_of(indices, rule, (outer, count, inner))._view((indices.size,)), width


def resolve(indices: Tensor, rule: IndexRule) -> Tensor:
    """The indices as int32 within range(rule.size), and −1 for those that are ignored or bad."""
    return places_of(indices, rule, (1, indices.size, 1))


def places_of(indices: Tensor, rule: IndexRule, shape: tuple[int, int, int]) -> Tensor:
    """As `resolve`, but each is a flat position. `shape` is that of the indices, `around` their axis."""
    places, indices = indices._new(dtype=INT32), readable(indices)
    launch = _plan(indices.driver.runtime.target, FLOAT32, indices.dtype, rule, shape, False)
    launch(None, indices, FAULTS, None, places, writes=(places,))
    return places


def _swapped(x: Tensor) -> Tensor:
    """The elements in the order that they have once the first two of three axes are swapped."""
    return x if 1 in x.shape[:2] else transpose(x, (1, 0, 2))


@planned
def _plan(
    target: Target, dtype: DType, index: DType, rule: IndexRule, shape: tuple[int, int, int], shared: bool
) -> Launch:
    """`shared` says that all outer and inner positions use the same indices."""
    (outer, count, inner), vec_size = shape, vec_size_for(target, dtype, on_gpu=4)
    if shared and inner != 1:
        function, rows = "take_rows", cut_rows(target, outer * count, inner, vec_size)
    else:
        function, rows = "gather_elements", cut_rows(target, outer, count * inner, vec_size)
    files, ahead = ("movement/gather.cl",), function != "take_rows"
    kernel = make_kernel(target, files, function, dtype, vec_size=vec_size, READS_AHEAD=ahead)
    sizes = {"index_step": 0 if shared else count * inner, "count": count, "inner": inner}
    gathering = pack(kernel, "Gather", rule=rule.fields(index), rows=rows.packed, **sizes)
    return Launch(kernel, rows.groups, gathering)


def adds_in_rows(x: Tensor, count: int) -> bool:
    """Whether `scatter_rows` can add up rows of `count` such elements. It rounds after each one."""
    return not x.driver.runtime.target.is_gpu and count <= _LONGEST_CHAIN and x.dtype not in NARROW_FLOATS


def scatter_rows(x: Tensor, indices: Tensor, y: Tensor, *, adds: bool) -> None:
    """CPU: fill each row of y from that of x. Of equal indices the last wins, or with `adds` all count."""
    target, indices = x.driver.runtime.target, readable(indices)
    launch = _plan_scatter(target, x.dtype, indices.dtype, x.shape, y.shape[1], adds)
    launch(x, indices, FAULTS, y, writes=(y,))


@planned
def _plan_scatter(target: Target, dtype: DType, index: DType, shape: Shape, size: int, adds: bool) -> Launch:
    (rows, count), vec_size = shape, vec_size_for(target, dtype, on_gpu=4)
    kernel = make_kernel(target, ("movement/scatter_rows.cl",), "scatter_rows", dtype, vec_size=vec_size)
    scatter = pack(kernel, "Scatter", rule=IndexRule(size).fields(index), count=count, adds=adds)
    return Launch(kernel, rows, scatter)
