"""Writes at indices along one axis. A bad index writes nothing, and gives a fault."""

from ...opencl import FLOAT32, INT32, DType, Kernel, Target, Tensor
from ...opencl.faults import FAULTS
from ...opencl.shapes import Shape
from ..cores.tasks import cut_rows, groups_for
from ..launch import Launch, make_kernel, pack, planned, vec_size_for
from ..pointwise.elementwise import assign
from .gather import around
from .indices import IndexRule, readable


def put(y: Tensor, axis: int, indices: Tensor, rule: IndexRule, values: Tensor) -> Tensor:
    """The reverse of `take`, in place. Equal indices must bring equal values: see `last_of_each`."""
    (outer, _, inner), indices = around(y.shape, axis), readable(indices)
    launch = _plan(y.driver.runtime.target, y.dtype, indices.dtype, rule, (outer, indices.size, inner))
    launch(values, indices, FAULTS, y, writes=(y,))
    return y


def last_of_each(indices: Tensor, rule: IndexRule) -> Tensor:
    """As `resolve`, and −1 too for an index that comes again later."""
    indices, kept = readable(indices), indices._new(dtype=INT32)
    table = _tally(indices, rule, finds_last=True)
    _for_each("keep_last", indices, rule, True)(indices, FAULTS, table, kept, writes=(kept,))
    return kept


def count_each(indices: Tensor, rule: IndexRule) -> Tensor:
    """For each place of the axis, the number of indices that name it, as int32."""
    return _tally(readable(indices), rule, finds_last=False)


def _tally(indices: Tensor, rule: IndexRule, finds_last: bool) -> Tensor:
    assign(table := indices._new((rule.size,), INT32), 0)
    _for_each("tally_indices", indices, rule, finds_last)(indices, FAULTS, table, writes=(table,))
    return table


def _for_each(function: str, indices: Tensor, rule: IndexRule, finds_last: bool) -> Launch:
    target = indices.driver.runtime.target
    kernel = _kernel(target, function, FLOAT32)
    tally = pack(kernel, "Tally", rule=rule.fields(indices.dtype), count=indices.size, finds_last=finds_last)
    return Launch(kernel, groups_for(target, indices.size), tally)


@planned
def _kernel(target: Target, function: str, dtype: DType) -> Kernel:
    vec_size = vec_size_for(target, dtype, on_gpu=4)
    return make_kernel(target, ("movement/put.cl",), function, dtype, vec_size=vec_size, READS_AHEAD=False)


@planned
def _plan(target: Target, dtype: DType, index: DType, rule: IndexRule, shape: Shape) -> Launch:
    (outer, count, inner), kernel = shape, _kernel(target, "put_rows", dtype)
    rows = cut_rows(target, outer * count, inner, vec_size_for(target, dtype, on_gpu=4))
    return Launch(
        kernel, rows.groups, pack(kernel, "Put", rule=rule.fields(index), count=count, rows=rows.packed)
    )
