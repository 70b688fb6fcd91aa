"""The launcher of rows.cl and windows.cl, and the choice between them."""

import math
from typing import NamedTuple

from ....opencl import DType, Kernel, Shape, Target, Tensor, compute_dtype
from ...launch import (
    COALESCED_SLOTS,
    Launch,
    ceil_div,
    groups_to_fill,
    make_kernel,
    pack,
    planned,
    vec_size_for,
)
from .rules import Rule, innermost_first

_FILES = tuple(f"spatial/resample/{name}.cl" for name in ("state", "rules", "rows", "windows"))
_WINDOW_PLANES = 4  # of one work-item; merge_components is written for that many
_ROW_PLANES = {"gpu": 1, "cpu": 4}  # more would leave a GPU too few wavefronts
_STRIP = {"gpu": 1, "cpu": 16}  # the vectors of a row that one work-item writes
_LONGEST_RUN = {"gpu": 4, "cpu": 64}  # of rows
_MOST_TAPS = 128  # of a window that one work-item of a GPU reduces alone
_STEPS = 8  # of a work-item that shares a window; fewer do not pay for merging


def resample(
    label: str, rule: Rule, source: Tensor, result: Tensor, chosen: Tensor | None = None, *, backward: bool
) -> None:
    """Fill `result` from `source`, both (batch, channels, *sizes). A maximum's pixels are in `chosen`."""
    plan = _plan(
        source.driver.runtime.target, source.dtype, label, rule, source.shape, result.shape, backward
    )
    writes = (result,) if backward or chosen is None else (result, chosen)
    partials = source._new((plan.partials,), compute_dtype(source.dtype)) if plan.merge else None
    plan.first(source, result, chosen, partials, plan.grid, plan.rule, writes=writes)
    if plan.merge:
        plan.merge(result, chosen, partials, plan.rule, writes=writes)


class _Launches(NamedTuple):
    grid: bytes
    rule: bytes
    first: Launch
    merge: Launch | None = None
    partials: int = 0  # elements of the workspace between the two


@planned
def _plan(
    target: Target, dtype: DType, label: str, rule: Rule, source: Shape, result: Shape, backward: bool
) -> _Launches:
    vec_size, scatters = vec_size_for(target, dtype, on_gpu=4), rule.maximum and backward
    kernel = make_kernel(
        target,
        _FILES,
        "resample_rows",
        dtype,
        vec_size=vec_size,
        label=label,
        MAXIMUM=rule.maximum,
        BACKWARD=backward,
        KIND=rule.kind.upper(),
        WINDOW_PLANES=_WINDOW_PLANES,
        ROW_PLANES=_ROW_PLANES[target.schedule],
        STRIP=_STRIP[target.schedule],
    )
    packed, window = rule.packed(kernel, source, result), rule.window(source, result, backward)
    far_apart = source[-1] > result[-1] * vec_size or result[-1] == 1 < source[-1]
    few_rows = math.prod(result) < vec_size * groups_to_fill(target) * kernel.group_size // 2
    too_serial = math.prod(window) > _MOST_TAPS or (few_rows and window[0] >= vec_size)
    if scatters or not (far_apart or (target.is_gpu and too_serial)):
        repeat = rule.taps == 1 and not rule.maximum and len(source) > 3 and result[-2] > source[-2]
        return _Launches(*packed, _by_rows(target, kernel, vec_size, result, repeat))

    pixels, vectors = math.prod(result[2:]), ceil_div(window[0], vec_size)
    units = ceil_div(source[0] * source[1], _WINDOW_PLANES) * pixels
    segment_bits, split_bits = _segments(target, units, vectors, window[1] * window[2])
    column_bits = min(_log2(vectors), segment_bits + split_bits)
    bits = {"segment_bits": segment_bits, "column_bits": column_bits, "split_bits": split_bits}
    partition = pack(kernel, "Partition", units=units, pixels=pixels, **bits)

    def launch(function: str, item_bits: int) -> Launch:
        groups = ceil_div(units << item_bits, kernel.group_size)
        return Launch(kernel._replace(function=function), groups, partition)

    first = launch("resample_windows", segment_bits + split_bits)
    merge = launch("merge_windows", split_bits) if split_bits else None
    return _Launches(*packed, first, merge, (units << split_bits) * vec_size * (1 + rule.maximum))


def _by_rows(target: Target, kernel: Kernel, vec_size: int, result: Shape, repeat: bool) -> Launch:
    blocks, sizes = ceil_div(result[0] * result[1], _ROW_PLANES[target.schedule]), innermost_first(result)
    strips, rows = ceil_div(sizes[0], vec_size * _STRIP[target.schedule]), blocks * sizes[1] * sizes[2]
    run = _LONGEST_RUN[target.schedule]
    while run > 1 and strips * rows < run * groups_to_fill(target) * kernel.group_size:
        run //= 2
    items = strips * ceil_div(rows, run)
    tiling = pack(kernel, "Tiling", strips=strips, rows=rows, run=run, items=items, rows_repeat=repeat)
    return Launch(kernel, ceil_div(items, kernel.group_size), tiling)


def _segments(target: Target, units: int, vectors: int, rows: int) -> tuple[int, int]:
    """Log2 of the work-items of a segment, and of the segments that split a window of `rows` × `vectors`."""
    if not target.is_gpu:
        return 0, 0
    busy, group_bits = _log2(ceil_div(rows * vectors, _STEPS)), _log2(target.max_group)
    segment_bits = min(max(busy, _log2(min(vectors, COALESCED_SLOTS))), group_bits)
    to_fill = _log2(ceil_div(groups_to_fill(target), max(units, 1)))
    return segment_bits, max(0, min(busy - segment_bits, to_fill, group_bits))


def _log2(count: int) -> int:
    """Rounded up."""
    return (count - 1).bit_length()
