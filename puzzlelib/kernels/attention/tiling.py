"""How a pass of attention is cut into tasks, and the program that runs them."""

import math
from enum import Enum
from typing import Any, NamedTuple

from ...errors import DeviceError
from ...opencl import DType, Kernel, Shape, Target, compute_dtype
from ...opencl.symbols import greatest, least
from ..launch import ceil_div, make_kernel, planned, round_up, vec_size_for
from ..launch.grids import power_of_two

_BLOCK, _GPU_VEC_SIZE = 64, 4
_FEWEST_BLOCKS = 4  # in an inner split; fewer do not pay for the merge
_INNER_SPLIT_BELOW = 2  # tasks for each compute unit
_OUTER_SPLIT_BELOW = {"gpu": 8, "cpu": 4}
_MOST_OUTER_SPLITS = 8  # of the backward pass, where each is a copy of dquery
_MOST_COPIES = 8  # that the inner splits of a result take, in rows of the longer of the queries and the keys
_MOST_DECODED = 8  # queries, and rows of a task
_WIDEST_DECODED = 256


class Sizes(NamedTuple):
    batch: int
    heads: int
    queries: int
    keys: int
    head_dim: int
    value_dim: int
    key_heads: int

    @property
    def group(self) -> int:
        """The query heads that share a head of keys and values."""
        return self.heads // self.key_heads if self.key_heads else 1


class Pass(Enum):
    """Each is a kernel."""

    FORWARD = "attention_forward"
    DECODE = "attention_decode"
    BACKWARD = "attention_backward"


class Tile(NamedTuple):
    block: int  # outer rows
    width: int  # the columns of a result that one task accumulates
    group: int  # work-items


class Tiling(NamedTuple):
    """The tasks of one pass, in the terms of task.cl.

    With too few blocks to fill the device, several tasks share one, and write partial results for `merge`.
    """

    target: Target
    dtype: DType
    sizes: Sizes
    kind: Pass
    tile: Tile
    column_tiles: int
    head_splits: int
    task_heads: int
    inner_splits: int
    outer_splits: int
    split_length: int
    tasks: int


def forward_pass(sizes: Sizes, dropout_p: float) -> Pass:
    is_decoding = sizes.queries <= _MOST_DECODED and max(sizes.head_dim, sizes.value_dim) <= _WIDEST_DECODED
    return Pass.DECODE if is_decoding and not dropout_p else Pass.FORWARD


@planned
def tiling_for(target: Target, dtype: DType, sizes: Sizes, kind: Pass) -> Tiling:
    if target.is_gpu and target.max_group < 64:
        raise DeviceError(
            f"attention needs groups of 64 work-items on the gpu schedule, got {target.max_group}: "
            "set PUZZLELIB_SCHEDULE=cpu"
        )
    backward, decoding, units = kind is Pass.BACKWARD, kind is Pass.DECODE, target.compute_units
    columns, per_unit = max(sizes.head_dim, sizes.value_dim), _INNER_SPLIT_BELOW
    outer, inner = (sizes.keys, sizes.queries) if backward else (sizes.queries, sizes.keys)
    if decoding:
        tile, block = _decoding_tile(target, dtype, columns, sizes.group * outer), _BLOCK
        outer_splits = ceil_div(sizes.group * outer, tile.block)
        per_unit = target.family.resident_items // tile.group if target.is_gpu else per_unit
    else:
        tile = _tile(target, dtype, columns)
        block, outer_splits = tile.block, ceil_div(outer, tile.block)
    column_tiles = ceil_div(columns if backward else sizes.value_dim, tile.width)
    unsplit, head_splits = sizes.batch * sizes.key_heads * column_tiles, 1 if decoding else sizes.group
    if backward:
        wanted = ceil_div(_OUTER_SPLIT_BELOW[target.schedule] * units, greatest(1, unsplit))
        outer_splits = _even_splits(outer_splits, least(power_of_two(wanted), _MOST_OUTER_SPLITS))
        head_splits = _head_splits(sizes.group, ceil_div(wanted, 2 * greatest(1, outer_splits)))
    unsplit *= head_splits
    blocks = greatest(1, ceil_div(inner, block))
    wanted = ceil_div(per_unit * units, greatest(1, unsplit * outer_splits))
    affordable = _MOST_COPIES * greatest(1, inner // greatest(1, outer))
    inner_splits = _even_splits(blocks, least(_most_inner_splits(wanted, blocks, backward), affordable))
    heads = head_splits, sizes.group // head_splits
    splits = inner_splits, outer_splits, ceil_div(blocks, inner_splits) * block
    tasks = unsplit * outer_splits * inner_splits
    return Tiling(target, dtype, sizes, kind, tile, column_tiles, *heads, *splits, tasks)


def _head_splits(group: int, wanted: int) -> int:
    """A task adds up the gradients of a key head over its query heads, unless that leaves too few tasks."""
    return next((count for count in range(1, group) if group % count == 0 and count >= wanted), group)


def _even_splits(blocks: int, most: int) -> int:
    """The fewest splits of `blocks` that are no longer than `most` splits would be."""
    return ceil_div(blocks, ceil_div(blocks, most)) if blocks else 0


def _most_inner_splits(wanted: int, blocks: int, backward: bool) -> int:
    """A backward task takes many key blocks, so even one query block repays it.

    Its number of splits then does not grow with the length, and as a power of two it divides most lengths.
    """
    if backward and blocks >= 2 * _FEWEST_BLOCKS:
        return least(power_of_two(wanted), blocks)
    return greatest(1, least(wanted, blocks // _FEWEST_BLOCKS))


def _tile(target: Target, dtype: DType, columns: int) -> Tile:
    if not target.is_gpu:
        return Tile(_BLOCK, columns, 1)
    # Doubles would overfill local memory with the larger tile, and the registers with more columns.
    doubles = compute_dtype(dtype).itemsize == 8
    side = 8 if doubles or target.max_group < 256 else 16
    each = 4 if doubles else next((count for count in (2, 4) if columns <= side * count), 8)
    return Tile(4 * side, side * each, side * side)


def _decoding_tile(target: Target, dtype: DType, columns: int, rows: int) -> Tile:
    most = _MOST_DECODED if dtype.itemsize < 8 else _MOST_DECODED // 2
    block = next((count for count in (1, 2, 4) if rows <= count < most), most)
    if not target.is_gpu:
        return Tile(block, round_up(columns, 32), 1)
    return Tile(block, max(8 * _piece(dtype), power_of_two(columns)), min(128, target.max_group))


def _piece(dtype: DType) -> int:
    """As in pieces.cl."""
    return max(4, 16 // dtype.itemsize)


def vec_size_of(target: Target, dtype: DType) -> int:
    return vec_size_for(target, dtype, on_gpu=_GPU_VEC_SIZE)


def kernel_of(tiling: Tiling, function: str | None = None, negative_pitch: bool = False) -> Kernel:
    """That of the pass, or another of the same program."""
    dims, decoding = (tiling.sizes.head_dim, tiling.sizes.value_dim), tiling.kind is Pass.DECODE
    return _kernel(
        tiling.target,
        tiling.dtype,
        tiling.tile,
        dims,
        decoding,
        function or tiling.kind.value,
        negative_pitch,
    )


@planned
def _kernel(
    target: Target, dtype: DType, tile: Tile, dims: Shape, decoding: bool, function: str, negative_pitch: bool
) -> Kernel:
    definitions: dict[str, Any] = {"BLOCK": tile.block, "WIDTH": tile.width}
    if decoding:
        files = ["attention/decode.cl"]
        definitions["IN_PIECES"] = target.is_gpu and math.gcd(*dims) % _piece(dtype) == 0
    elif target.is_gpu:
        files = ["pointwise/random.cl", "gemm/bits.cl", "attention/gpu.cl", "attention/flash.cl"]
        definitions |= {"IN_FOURS": math.gcd(*dims) % 4 == 0, "NEGATIVE_PITCH": negative_pitch}
    else:
        files = ["pointwise/random.cl", "attention/cpu.cl", "attention/flash.cl"]
        definitions |= {"WIDTH": 0, "MICRO_ROWS": target.vector_bytes // 8}
    return make_kernel(
        target,
        (*([] if target.is_gpu else ["cores/workers.cl"]), "attention/task.cl", *files, "attention/merge.cl"),
        function,
        dtype,
        vec_size=vec_size_of(target, dtype),
        group=tile.group,
        label=None,
        **definitions,
    )
