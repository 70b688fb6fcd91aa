"""What follows from a sort: medians, modes, distinct elements and membership. And histograms."""

import functools
import math
from typing import Any

import torch

from ... import kernels
from ...errors import ArgumentError, DTypeError
from ...kernels.cores.cumulative import cumsum
from ...kernels.cores.segments import scatter_sum
from ...kernels.movement.axes import permuted
from ...kernels.movement.gather import gather, resolve, take
from ...kernels.movement.indices import IndexRule
from ...kernels.movement.put import count_each, put
from ...kernels.movement.searching import flat_nonzero, search_sorted
from ...kernels.movement.sorting import first_in_order
from ...kernels.pointwise.elementwise import assign, convert
from ...kernels.pointwise.ranges import arange
from ...opencl import BOOL, FLOAT32, INT32, INT64, Tensor, compute_dtype, full, is_float
from ..arguments import along, as_dtype, expect_integers
from ..device import DEVICE
from ..formulas import Formula, call, larger, smaller, where
from ..memory import our_dtype, readable
from ..registry import adapted, on_their_tensors, operator

_FEW_TESTS = 64  # up to which comparing all pairs beats a sort
_MOST_COLUMNS = 256  # of rows that are sorted a column at a time


def _moved(x: Tensor, axis: int, to: int) -> Tensor:
    order = [each for each in range(x.ndim) if each != axis]
    order.insert(to, axis)
    return x if axis == to else readable(permuted(x, tuple(order)))


def _by_rank(choose: Any, x: Tensor, dim: int = -1, keepdim: bool = False, count: Any = None) -> list[Tensor]:
    """The values and indices at the places that `choose` finds in the first `count` of each sorted row."""
    rows, axis = along(x, dim)
    size = rows.shape[axis]
    if not size or x.dtype == BOOL:
        raise ArgumentError("it takes neither an empty axis nor bools")
    shape = (*x.shape[:axis], *[1] * keepdim, *x.shape[axis + 1 :]) if x.shape else ()
    found = first_in_order(_moved(rows, axis, rows.ndim - 1).reshape(-1, size), 1, count or size, False)
    places = choose(found[0])
    if isinstance(places, int):
        return [convert(each[:, places])._view(shape) for each in found]
    return [gather(each, 1, places)._view(shape) for each in found]


@operator("kthvalue")
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    rows, axis = along(x, dim)
    if not 1 <= k <= rows.shape[axis]:
        raise ArgumentError(f"there is no value number {k}")
    return _by_rank(lambda rows: k - 1, x, dim, keepdim, k)


_MIDDLE = Formula(lambda count: call("floor_divide", larger(count, 1) - 1, 2, file="pointwise/quotients.cl"))
_FIRST_NAN_OR = Formula(lambda count, size, middle: where(count < size, count, middle))


def _median(skips_nan: bool, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    def middle(rows: Tensor) -> Any:
        size = rows.shape[1]
        if not is_float(x.dtype):
            return (size - 1) // 2
        numbers = (rows == rows).sum(1, keepdims=True)  # NaNs are sorted last
        return (
            _MIDDLE.on(INT64, numbers)
            if skips_nan
            else _FIRST_NAN_OR.on(INT64, numbers, size, (size - 1) // 2)
        )

    return _by_rank(middle, x.reshape(-1))[0] if dim is None else _by_rank(middle, x, dim, keepdim)


operator("median")(functools.partial(_median, False))
operator("nanmedian")(functools.partial(_median, True))


@operator("mode")
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    def end_of_longest_run(rows: Tensor) -> Tensor:
        lengths = arange(rows.shape[1]) - search_sorted(rows, rows, False)
        return kernels.argmax(lengths, 1, True)  # type: ignore[no-any-return]

    return _by_rank(end_of_longest_run, x, dim, keepdim)


def _runs(rows: Tensor, order: Tensor | None, with_inverse: bool, with_counts: bool) -> list[Tensor]:
    """The first row of each run of equal ones, the run of each row before the sort, and the runs' lengths.

    Each NaN is a run of its own. It waits for the number of runs.
    """
    count, nothing = rows.shape[0], rows._new((0,), INT64)
    if not count:
        return [rows, nothing, rows._new((0,), INT64)]
    assign(is_first := rows._new((count,), BOOL), True)
    assign(is_first[1:], (rows[1:] != rows[:-1]).any(tuple(range(1, rows.ndim))))
    starts, inverse, counts = flat_nonzero(is_first), nothing, rows._new((0,), INT64)
    if with_inverse:
        inverse = cumsum(is_first, 0) - 1
        inverse = inverse if order is None else put(order._new(), 0, order, IndexRule(count), inverse)
    if with_counts:
        counts = kernels.concatenate([starts[1:], full((1,), count, INT64)], 0) - starts
    return [take(rows, 0, starts, IndexRule(count)), inverse, counts]


def _of_elements(x: Tensor, flat: Tensor, order: Tensor | None, *wanted: bool) -> Any:
    values, inverse, counts = _runs(flat, order, *wanted)
    return values, inverse._view(x.shape) if wanted[0] else inverse, counts


@operator("_unique2")
def unique(x: Tensor, is_sorted: bool = True, with_inverse: bool = False, with_counts: bool = False) -> Any:
    return _of_elements(x, *first_in_order(x.reshape(-1), 0, x.size, False), with_inverse, with_counts)


operator("_unique")(lambda *args: unique(*args)[:2])


def _of_slices(x: Tensor, dim: int, sorts: bool) -> Any:
    """PyTorch gives all three results here, wanted or not."""
    axis = along(x, dim)[1]
    if not x.shape or 0 in x.shape[:axis] + x.shape[axis + 1 :]:
        raise ArgumentError("it has no slices with elements")
    rows, order = _moved(x, axis, 0), None
    if sorts and x.size:
        count, width = rows.shape[0], x.size // rows.shape[0]
        if width > _MOST_COLUMNS:
            raise ArgumentError(f"its slices have more than {_MOST_COLUMNS} elements")
        columns, order, rule = convert(rows.reshape(count, width).T), arange(count), IndexRule(count)
        for column in reversed(range(width)):  # each sort is stable
            order = take(
                order, 0, first_in_order(take(columns[column], 0, order, rule), 0, count, False)[1], rule
            )
        rows = take(rows, 0, order, rule)
    values, *others = _runs(rows, order, True, True)
    return convert(_moved(values, 0, axis)), *others


operator("unique_dim")(lambda x, dim, *wanted: _of_slices(x, dim, True))
operator("unique_dim_consecutive")(lambda x, dim, *wanted: _of_slices(x, dim, False))


@operator("unique_consecutive")
def unique_consecutive(
    x: Tensor, with_inverse: bool = False, with_counts: bool = False, dim: Any = None
) -> Any:
    if dim is None or (dim == 0 and x.ndim == 1):
        return _of_elements(x, x.reshape(-1), None, with_inverse, with_counts)
    return _of_slices(x, dim, False)


@adapted
def _is_in(x: Tensor, tests: Tensor, dtype: Any, invert: bool) -> Tensor:
    if BOOL in (x.dtype, tests.dtype):
        raise DTypeError("it does not take bool")
    x, tests = as_dtype(x, dtype), as_dtype(tests, dtype).reshape(-1)
    if tests.size <= _FEW_TESTS:
        column = x._view((*x.shape, 1))
        return (column != tests).all(-1) if invert else (column == tests).any(-1)
    tests = first_in_order(tests, 0, tests.size, False)[0]
    nearest = take(tests, 0, search_sorted(tests[:-1], x, False), IndexRule(tests.size))
    return nearest != x if invert else nearest == x


@on_their_tensors("isin")
def isin(x: Any, tests: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    if not isinstance(tests, torch.Tensor):
        return x != tests if invert else x == tests
    dtype = torch.result_type(x, tests)
    our_dtype(dtype)
    x = x if isinstance(x, torch.Tensor) else torch.full((), x, dtype=dtype, device=DEVICE)
    return _is_in(x, tests, dtype, invert)


@operator("bincount")
def bincount(x: Tensor, weights: Tensor | None = None, least: int = 0) -> Tensor:
    """It waits for the largest element."""
    x = expect_integers(as_dtype(x, INT64) if x.dtype.kind == "u" else x, 1)
    if least < 0 or (weights is not None and weights.shape != x.shape):
        raise ArgumentError("minlength or the weights do not fit")
    if not x.size:
        return full((least,), 0, INT64)
    if int(x.min()) < 0:
        raise ArgumentError("it takes no negative numbers")
    rule = IndexRule(max(int(x.max()) + 1, least))
    if weights is None:
        return convert(count_each(x, rule), INT64)
    weights = as_dtype(weights, FLOAT32 if weights.dtype == FLOAT32 else our_dtype(torch.float64))
    return scatter_sum(weights._view((x.size, 1)), resolve(x, rule), rule.size)._view((rule.size,))


_BIN = Formula(
    lambda x, low, high, bins: where(
        (x >= low) & (x <= high), smaller(call("floor", (x - low) * bins / (high - low)), bins - 1), -1
    )
)


@operator("histc")
def histc(x: Tensor, bins: int = 100, low: float = 0, high: float = 0) -> Tensor:
    """Also of integers, which programs give to every device but the CPU."""
    if low == high and x.size:
        low, high = float(x.min()), float(x.max())
    if low == high:
        low, high = low - 1, high + 1
    if bins < 1 or x.dtype == BOOL or not -math.inf < low < high < math.inf:
        raise ArgumentError("it needs numbers, bins and a finite range")
    real = compute_dtype(x.dtype) if is_float(x.dtype) else FLOAT32
    if not is_float(x.dtype) and max(abs(low), abs(high), (high - low) * bins) > 2**24:
        real = our_dtype(torch.float64)
    places = _BIN.launcher(real, INT32)(None, x, low, high, bins)
    return convert(count_each(places, IndexRule(bins, ignored=-1)), x.dtype)
