"""Stable sorts of any dtype, whole or up to the first few. NaN is the largest."""

from ...opencl import INT32, INT64, DType, Kernel, Target, Tensor, View, compute_dtype
from ...opencl.dispatch_cache import cached
from ...opencl.watchdog import work_of
from ..cores.sort import sort_keys
from ..cores.tasks import groups_for
from ..launch import Launch, ceil_div, group_size, groups_to_fill, make_kernel, pack, planned
from ..launch.grids import power_of_two
from ..launch.primitive import pack_number
from ..pointwise.elementwise import convert
from .axes import swapaxes
from .gather import gather

_MOST_ENTRIES = 2048  # of a group
_MOST_SELECTED = _MOST_ENTRIES // 4  # of a longer row. More would take more rounds than a radix sort has
_WORK_OF_EXCHANGE = 16  # in multiply-adds


@cached
def first_in_order(x: Tensor, axis: int, count: int, descending: bool) -> tuple[Tensor, Tensor]:
    """The first `count` values along `axis` once it is sorted, and their positions as int64."""
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    if 0 in shape:
        return x._new(shape), x._new(shape, INT64)
    size, is_last = x.shape[axis], all(each == 1 for each in x.shape[axis + 1 :])
    x = x if is_last else swapaxes(x, axis, -1)
    is_local = size <= _MOST_ENTRIES or count <= _MOST_SELECTED
    sort = _in_local_memory if is_local else _by_radix
    values, positions = (
        each._view(shape) if is_last else swapaxes(each._view((*x.shape[:-1], count)), axis, -1)
        for each in sort(x._view((x.size // size, size)), count, descending)
    )
    return values, positions


def _order_keys(x: Tensor, descending: bool) -> Tensor:
    """Integers that, taken as unsigned, are ordered as the elements are."""
    target = x.driver.runtime.target
    keys = x._new(dtype=INT64 if x.dtype.itemsize == 8 else INT32)
    launch = Launch(
        _kernel(target, "order_keys", x.dtype), groups_for(target, x.size), pack_number(x.size, INT32)
    )
    launch(x, keys, pack_number(descending, INT32), writes=(keys,))
    return keys


def _in_local_memory(x: Tensor, count: int, descending: bool) -> tuple[Tensor, Tensor]:
    """Each round keeps the first `count` of each span, until a row is one span."""
    positions = None
    while positions is None or x.shape[1] > count:
        rows, size = x.shape
        launch, kept = _plan(x.driver.runtime.target, x.dtype, rows, size, count, descending)
        results = x._new((rows, kept)), x._new((rows, kept), INT64)
        launch(x, positions, *results, writes=results)
        x, positions = results
    return x, positions


def _by_radix(x: Tensor, count: int, descending: bool) -> tuple[Tensor, Tensor]:
    rows, size = x.shape
    _, order = sort_keys(_order_keys(x, descending), by_rows=True)
    positions = convert(View(order, (rows, count), (size, 1)), INT64)
    return gather(x, 1, positions), positions


@planned
def _kernel(target: Target, function: str, dtype: DType) -> Kernel:
    files = ("movement/sorting.cl",)
    return make_kernel(target, files, function, dtype, vec_size=1, MOST_ENTRIES=_MOST_ENTRIES)


@planned
def _plan(
    target: Target, dtype: DType, rows: int, size: int, keep: int, descending: bool
) -> tuple[Launch, int]:
    """With the length of the rows that it leaves."""
    span = min(power_of_two(size), _MOST_ENTRIES)
    per_row, span_bits = ceil_div(size, span), span.bit_length() - 1
    spans, kept = rows * per_row, (per_row - 1) * keep + min(keep, size - (per_row - 1) * span)
    share = power_of_two(spans * span // groups_to_fill(target) + 1) // 2
    entries = min(_MOST_ENTRIES, max(span, 2 * group_size(target), share))
    sizes = {"size": size, "kept": kept, "spans": spans, "per_row": per_row, "span_bits": span_bits}
    sizes |= {"entries": entries, "keep": keep, "keep_bits": (keep - 1).bit_length()}
    kernel, exchanges = _kernel(target, "sort_spans", dtype), entries * span_bits * (span_bits + 1) // 4
    work = work_of(_WORK_OF_EXCHANGE * exchanges, 4 * entries, compute_dtype(dtype))
    parameters = pack(kernel, "Spans", descending=descending, **sizes)
    return Launch(kernel, ceil_div(spans * span, entries), parameters, work), kept
