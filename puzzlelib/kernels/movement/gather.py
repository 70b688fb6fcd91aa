"""Gathers along one axis, and the scatters that are their gradients. A bad index gives zeros and a fault."""

import math

from ...opencl.dtypes import FLOAT16, FLOAT32, INT32, DType
from ...opencl.faults import FAULTS
from ...opencl.programs import Kernel
from ...opencl.shapes import Shape
from ...opencl.target import Target
from ...opencl.tensor import Tensor
from ..cores.segments import scatter_sum, segment_sum
from ..cores.tasks import cut_rows
from ..launch import Launch, divisor, make_kernel, pack_in_order, planned, vec_size_for
from .axes import transpose
from .indices import IndexRule

_LONGEST_CHAIN = 2048  # of float additions into one element


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The shape as three axes, with `axis` in the middle."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def take(x: Tensor, axis: int, indices: Tensor, rule: IndexRule) -> Tensor:
    """The slices of x that `indices` name along `axis`, which the indices' own axes replace."""
    outer, _, inner = around(x.shape, axis)
    y = x._new(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])
    launch = _plan(x.driver.runtime.target, x.dtype, indices.dtype, rule, (outer, indices.size, inner), True)
    no_places = (None,) if inner == 1 else ()
    launch(x, indices, FAULTS, y, *no_places, writes=(y,))
    return y


def take_backward(dy: Tensor, axis: int, indices: Tensor, rule: IndexRule, shape: Shape) -> Tensor:
    """The gradient of `take` from a Tensor of `shape`."""
    outer, size, inner = around(shape, axis)
    rows = _swapped(dy._view((outer, indices.size, inner)))._view((indices.size, outer * inner))
    sums = scatter_sum(rows, resolve(indices, rule), size)
    return _swapped(sums._view((size, outer, inner)))._view(shape)


def gather(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """The elements of x that `indices` name along `axis`. Their other axes are those of x."""
    y, rule = x._new(indices.shape), IndexRule(x.shape[axis])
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
    places, column = _places(indices, IndexRule(size), (outer, count, inner)), dy._view((dy.size, 1))
    if distinct or dy.shape[axis] == 1:
        return segment_sum(column, places, None, math.prod(shape))._view(shape)
    return scatter_sum(column, places, math.prod(shape))._view(shape)


def resolve(indices: Tensor, rule: IndexRule) -> Tensor:
    """The indices as int32 within range(rule.size), and −1 for those that are ignored or bad."""
    return _places(indices, rule, (1, indices.size, 1))


def _places(indices: Tensor, rule: IndexRule, shape: tuple[int, int, int]) -> Tensor:
    places = indices._new(dtype=INT32)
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
    sizes = pack_in_order(0 if shared else count * inner, divisor(count), divisor(inner))
    kernel = make_kernel(
        target,
        ("movement/gather.cl",),
        function,
        dtype,
        vec_size=vec_size,
        READS_AHEAD=function != "take_rows",
    )
    return Launch(kernel, rows.groups, rule.packed(index) + sizes + rows.packed)


def adds_in_rows(x: Tensor, count: int) -> bool:
    """Whether `scatter_rows` can add up rows of `count` such elements. It rounds after each one."""
    return not x.driver.runtime.target.is_gpu and count <= _LONGEST_CHAIN and x.dtype != FLOAT16


def scatter_rows(x: Tensor, indices: Tensor, y: Tensor, *, adds: bool) -> None:
    """CPU: fill each row of y from that of x. Of equal indices the last wins, or with `adds` all count."""
    (rows, count), target = x.shape, x.driver.runtime.target
    parameters = IndexRule(y.shape[1]).packed(indices.dtype) + pack_in_order(count, adds)
    Launch(_scatter_kernel(target, x.dtype), rows, parameters)(x, indices, FAULTS, y, writes=(y,))


@planned
def _scatter_kernel(target: Target, dtype: DType) -> Kernel:
    return make_kernel(
        target,
        ("movement/scatter_rows.cl",),
        "scatter_rows",
        dtype,
        vec_size=vec_size_for(target, dtype, on_gpu=4),
    )
