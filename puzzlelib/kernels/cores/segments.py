"""Scatters without float atomics: a stable sort of the destinations, then a reduction for each of them."""

import math

from ...opencl import BOOL, INT32, DType, Number, Shape, Target, Tensor, View, compute_dtype, is_float
from ..launch import Launch, ceil_div, make_kernel, pack, planned, vec_size_for
from ..pointwise.elementwise import assign, convert, integer_limits
from .sort import sort_keys
from .tasks import Rows, cut_rows, groups_for

_FAN_BITS = 5
_WIDE = 16  # for a row this long, noting where its segment starts costs less than clearing it first
_TILE = 16  # rows and columns: 64 bytes of float32 each way


def scatter_sum(
    source: Tensor, keys: Tensor, destinations: int, weights: Tensor | None = None, onto: Tensor | None = None
) -> Tensor:
    """`segment_sum` for int32 keys in any order."""
    return segment_sum(source, *sort_keys(keys, destinations), destinations, weights, onto)


def scatter_into_images(source: Tensor, keys: Tensor, weights: Tensor, shape: Shape) -> Tensor:
    """`scatter_sum` into a (batch, channels, *sizes) result, whose pixels the keys number."""
    (batch, channels), plane = shape[:2], math.prod(shape[2:])
    # A CPU stores no vector across planes, and a narrow row would leave most of a tile idle.
    is_direct = source.driver.runtime.target.is_gpu and channels >= _WIDE
    order = sort_keys(keys, batch * plane)
    sums = _reduce("sum", source, *order, batch * plane, weights, None, plane if is_direct else 0)
    if not is_direct:
        del order
        sums = convert(View(sums, (batch, channels, plane), (plane * channels, 1, channels)))
    return sums._view(shape)


def segment_sum(
    source: Tensor,
    keys: Tensor,
    positions: Tensor | None,
    destinations: int,
    weights: Tensor | None = None,
    onto: Tensor | None = None,
) -> Tensor:
    """A matrix of `destinations` rows, in which row keys[i] is the sum of the source's rows positions[i].

    The int32 `keys` and `positions` are as `sort_keys` returns them. Keys that all differ need no sorting,
    and no positions. A key outside range(destinations) adds nothing.

    With `weights`, of the arithmetic type, position p stands for weights[p] times a row. A row may then have
    several positions, one after the other, as a bilinear sample has one for each corner. The sums are added
    to `onto`, if that is given.
    """
    return _reduce("sum", source, keys, positions, destinations, weights, onto)


def segment_reduce(reduction: str, source: Tensor, keys: Tensor, positions: Tensor, onto: Tensor) -> Tensor:
    """As `segment_sum` onto a matrix, with the "sum", "prod", "max" or "min". NaN wins the last two."""
    return _reduce(reduction, source, keys, positions, onto.shape[0], None, onto)


def identity_of(reduction: str, dtype: DType) -> Number:
    """What changes no result."""
    if dtype == BOOL:
        return reduction in ("prod", "min")
    lowest, highest = (-math.inf, math.inf) if is_float(dtype) else integer_limits(dtype)
    return {"sum": 0, "prod": 1, "max": lowest, "min": highest}[reduction]


def _reduce(
    reduction: str,
    source: Tensor,
    keys: Tensor,
    positions: Tensor | None,
    destinations: int,
    weights: Tensor | None,
    onto: Tensor | None,
    plane: int = 0,
) -> Tensor:
    """With a `plane`, each run of so many rows of the result is stored transposed."""
    rows, width = source.shape
    result = source._new((destinations, width)) if onto is None else onto
    target, shares = source.driver.runtime.target, keys.size // max(rows, 1)
    chunks, levels, find, finish = _plan(
        target,
        reduction,
        source.dtype,
        keys.size,
        shares,
        result.shape,
        positions is None,
        onto is not None,
        plane,
    )
    sums = source._new((chunks, width), compute_dtype(source.dtype))
    terms = keys, positions, source, weights, sums
    for level in levels:
        level(*terms, writes=(sums,))
    starts = None
    if find is None and onto is None:
        assign(result, 0)
    elif find is not None:
        starts = source._new((destinations,), INT32)
        assign(starts, -1)
        find(keys, starts, writes=(starts,))
    finish(*terms, starts, result, writes=(result,))
    return result


def _literal(number: Number) -> str:
    special = {math.inf: "INFINITY", -math.inf: "-INFINITY", -(2**63): "LONG_MIN"}
    return special.get(number) or f"{int(number)}L"


@planned
def _plan(
    target: Target,
    reduction: str,
    dtype: DType,
    entries: int,
    shares: int,
    shape: Shape,
    distinct: bool,
    adds: bool,
    plane: int,
) -> tuple[int, list[Launch], Launch | None, Launch]:
    """The number of chunks, and the launches that sum them, find the segments and sum those."""
    (destinations, width), vec_size = shape, vec_size_for(target, dtype, on_gpu=4)
    kernel = make_kernel(
        target,
        ("cores/segments.cl",),
        "",
        dtype,
        vec_size=vec_size,
        READS_AHEAD=False,
        FAN_BITS=_FAN_BITS,
        TILE=_TILE if plane else 0,
        REDUCTION=f"{reduction.upper()}_OF",
        START=f"(real)({_literal(identity_of(reduction, dtype))})",
    )
    sizes = {"entries": entries, "destinations": destinations, "shares": shares, "plane": plane}
    levels: list[Launch] = []

    def launch(function: str, rows: Rows, label: str | None = None) -> Launch:
        segments = pack(kernel, "Segments", levels=len(levels), adds=adds, rows=rows.packed, **sizes)
        return Launch(kernel._replace(function=function, label=label or function), rows.groups, segments)

    chunks, count = 0, entries
    while count > 2 << _FAN_BITS and not distinct:
        count >>= _FAN_BITS
        chunks += count
        label = "sum_upper_chunks" if levels else None
        levels.append(launch("sum_chunks", cut_rows(target, count, width, vec_size), label))
    is_wide = width >= _WIDE
    rows = cut_rows(target, destinations if is_wide else entries, width, vec_size)
    find = launch("find_segments", rows._replace(groups=groups_for(target, entries))) if is_wide else None
    if plane:
        tiles = cut_rows(target, ceil_div(destinations, _TILE) * _TILE * _TILE // vec_size, width, _TILE)
        return chunks, levels, find, launch("sum_into_planes", tiles)
    return chunks, levels, find, launch("sum_segments", rows)
