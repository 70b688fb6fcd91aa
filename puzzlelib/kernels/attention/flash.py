"""The launches of attention's kernels."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...opencl import DType, Kernel, Shape, Tensor, View, compute_dtype
from ...opencl.lazy_copies import view_of
from ...opencl.runtime import Argument
from ...opencl.symbols import least
from ...opencl.watchdog import most_group_work, work_of
from ..cores.workers import ticket
from ..launch import Launch, ceil_div, pack, planned, round_up
from ..launch.primitive import pack_number
from ..launch.structs import repacked
from ..pointwise.random import Stream
from .programs import Pass, kernel_for, vec_size_of
from .tiling import Sizes, Tiling

Operands: TypeAlias = tuple[View, View, View]  # query, key and value, as (batch, heads, rows, columns)


class Settings(NamedTuple):
    """What all passes of one call share."""

    sizes: Sizes
    masks: tuple[Tensor | None, ...]
    causal_offset: int | None  # None without a causal mask
    scale: float
    dropout_p: float
    stream: Stream


def parts_of(result: View, count: int, dtype: DType) -> View:
    """Where tasks write the first partial result. The others follow it in memory."""
    if (count, dtype) == (1, result.tensor.dtype):
        return result
    tensor, shape, strides = view_of(result.tensor._new((count, *result.shape), dtype))
    return View(tensor, shape[1:], strides[1:])


def launch(
    tiling: Tiling,
    settings: Settings,
    inputs: Sequence[View],
    masks: Sequence[View | None],
    statistics: Tensor,
    outputs: Sequence[View | None],
    delta: Tensor | None = None,
    mask_gradients: Sequence[Tensor | None] = (),
) -> None:
    """From query, key and value to y. Or backward from those and dy to dquery, dkey and dvalue."""
    launches = _launches(
        tiling,
        settings.causal_offset,
        tuple(view.strides for view in inputs),
        tuple((view.strides, math.prod(view.shape)) if view else ((0, 0, 0), 0) for view in outputs),
        tuple(mask.strides if mask else (0, 0, 0, 0) for mask in masks),
    )
    real, p, writes = statistics.dtype, settings.dropout_p, tuple(view.tensor for view in outputs if view)
    arguments: list[Argument] = [view.tensor if view else None for view in (*inputs[:3], *masks)]
    arguments += statistics, pack_number(settings.scale, real), pack_number(1 / (1 - p) if p < 1 else 0, real)
    arguments += () if delta is None else (inputs[3].tensor, delta)
    arguments += *(view.tensor if view else None for view in outputs), *mask_gradients
    if not tiling.target.is_gpu:
        # The backward pass takes two tiles, and six blocks of rows: two each outer, summed and in passing.
        columns = round_up(tiling.tile.width, 2 * vec_size_of(tiling.target, real, tiling.tile))
        share = tiling.tile.block * (2 * tiling.tile.block + 6 * columns)
        scratch = None if tiling.kind is Pass.DECODE else statistics._new((launches[0].groups * share,))
        arguments += scratch, np.int32(share), ticket(statistics.driver)
    for each in launches:
        if p:
            drawn = repacked(each.kernel, "Problem", each.parameters, dropout=_dropout(settings.stream, p))
            each = each._replace(parameters=drawn)
        each(*arguments, writes=writes)


def _kernel(tiling: Tiling, merge: bool = False) -> Kernel:
    dims = tiling.sizes.head_dim, tiling.sizes.value_dim
    return kernel_for(tiling.target, tiling.dtype, tiling.tile, dims, tiling.kind, merge)


def _dropout(stream: Stream, p: float) -> dict[str, Any]:
    seed, number = ((each % 2**32, each >> 32) for each in stream)
    return {"seed": seed, "stream": number, "threshold": min(math.floor(p * 2**32), 2**32 - 1)}


def _strides(strides: Sequence[int], part: int = 0) -> dict[str, int]:
    return {"batch": strides[0], "head": strides[1], "row": strides[2], "part": part}


@planned
def _launches(
    tiling: Tiling,
    causal_offset: int | None,
    inputs: tuple[tuple[int, ...], ...],
    outputs: tuple[tuple[tuple[int, ...], int], ...],
    masks: tuple[tuple[int, ...], ...],
) -> list[Launch]:
    """Of operands with these strides. An output also has that of its parts."""
    target, kernel = tiling.target, _kernel(tiling)
    query, key, value, dy = map(_strides, (*inputs, (0, 0, 0))[:4])
    fields = tiling.sizes._asdict() | {"query": query, "key": key, "value": value, "dy": dy}
    fields |= {
        "causal": causal_offset is not None,
        "causal_offset": 0 if causal_offset is None else causal_offset,
    }
    fields["out"] = [_strides(*each) for each in outputs]
    fields["mask"] = [dict(zip(("batch", "head", "inner", "outer"), each, strict=True)) for each in masks]
    problem = functools.partial(pack, kernel, "Problem", tiling, dropout=_dropout(Stream(0, 0), 0), **fields)
    groups = tiling.tasks if target.is_gpu else least(tiling.tasks, target.compute_units)
    return [
        Launch(kernel, groups, problem(first_block=first, end_block=end), work)
        for first, end, work in _stages(tiling)
    ]


def _stages(tiling: Tiling) -> Iterator[tuple[int, int, int]]:
    """The first and the end of the outer blocks of each launch, and the work of one of its tasks.

    A backward task takes one block in each round, and all rounds may be too long for a watchdog.
    """
    block, width, sizes, splits = tiling.tile.block, tiling.tile.width, tiling.sizes, tiling.outer_splits
    backward = tiling.kind is Pass.BACKWARD
    if tiling.kind is Pass.DECODE:
        elements = tiling.split_length * (sizes.head_dim + sizes.value_dim)
        yield 0, 0, work_of(block * elements, elements, compute_dtype(tiling.dtype)) * tiling.target.is_gpu
        return
    blocks = ceil_div(sizes.keys if backward else sizes.queries, block)
    if not tiling.target.is_gpu or not blocks:
        yield 0, blocks, 0
        return
    columns = (
        sizes.head_dim + width + sizes.value_dim * (tiling.kind is not Pass.FORWARD) + 2 * width * backward
    )
    moved = columns + width * backward  # dquery is both read and written
    # Of a round. Each weight of a tile takes about 16 multiply-adds.
    tiles, real = tiling.task_heads * tiling.split_length // block, compute_dtype(tiling.dtype)
    work = tiles * work_of(block**2 * (columns + 16), block * moved, real)
    rounds = max(1, most_group_work(tiling.target) // work - 1)  # which leaves room for a partial one
    # That one joins the last launch, since each task must have a block.
    firsts = [0] if blocks - splits < rounds * splits else range(0, blocks - splits + 1, rounds * splits)
    for first, end in itertools.pairwise([*firsts, blocks]):
        yield first, end, work * ceil_div(end - first, splits)


def merge(
    tiling: Tiling,
    parts: View,
    result: View,
    part_statistics: Tensor | None = None,
    statistics: Tensor | None = None,
    causal_offset: int | None = None,
) -> None:
    """Bring the partial results, if there are any, together. Those of a causal dquery are staggered."""
    if parts is not result:
        sources = (parts.tensor, None) if parts.tensor.dtype == result.tensor.dtype else (None, parts.tensor)
        merging = _merging(tiling, parts.tensor.shape, result.strides, causal_offset)
        merging(*sources, part_statistics, result.tensor, statistics, writes=(result.tensor,))


@planned
def _merging(tiling: Tiling, shape: Shape, strides: tuple[int, ...], causal_offset: int | None) -> Launch:
    kernel = _kernel(tiling, merge=True)
    parts, batch, heads, rows, columns = shape
    all_rows, slots = (
        batch * heads * rows,
        ceil_div(columns, vec_size_of(tiling.target, tiling.dtype, tiling.tile))
        if tiling.target.is_gpu
        else 1,
    )
    sizes = {"parts": parts, "all_rows": all_rows, "columns": columns, "rows": rows, "heads": heads}
    # The first queries do not see a later block of keys.
    block = tiling.tile.block
    stagger, lead = (0, 0) if causal_offset is None else (block, round_up(causal_offset, block))
    packed = pack(kernel, "Merge", slots=slots, stagger=stagger, lead=lead, out=_strides(strides), **sizes)
    return Launch(kernel, ceil_div(all_rows * slots, kernel.group_size), packed)
