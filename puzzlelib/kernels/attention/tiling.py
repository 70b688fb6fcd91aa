"""How a pass of attention is cut into tasks."""

from typing import NamedTuple

from ...errors import DeviceError
from ...opencl import DType, Target
from ...opencl.symbols import greatest, least
from ..launch import ceil_div, planned
from ..launch.grids import power_of_two
from .programs import Pass, Tile, decoding_tile, tile_for

_DECODED_KEYS = 64  # the unit of its splits
_FEWEST_BLOCKS = 4  # in an inner split; fewer do not pay for the merge
_INNER_SPLIT_BELOW = 2  # tasks for each compute unit
_OUTER_SPLIT_BELOW = {"gpu": 8, "cpu": 4}
_MOST_OUTER_SPLITS = 8  # of the backward pass, where each is a copy of dquery
_MOST_COPIES = 8  # that the inner splits of a result take, in rows of the longer of the queries and the keys
_MOST_DECODED = 8  # queries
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
        tile, block = decoding_tile(target, dtype, columns, sizes.group * outer), _DECODED_KEYS
        outer_splits = ceil_div(sizes.group * outer, tile.block)
        per_unit = target.family.resident_items // tile.group if target.is_gpu else per_unit
    else:
        tile = tile_for(target, dtype, columns, kind)
        block, outer_splits = tile.block, ceil_div(outer, tile.block)
    results = {Pass.BACKWARD: columns, Pass.BACKWARD_QUERIES: sizes.head_dim}.get(kind, sizes.value_dim)
    column_tiles = ceil_div(results, tile.width)
    unsplit, head_splits = sizes.batch * sizes.key_heads * column_tiles, 1 if decoding else sizes.group
    if backward:
        wanted = ceil_div(_OUTER_SPLIT_BELOW[target.schedule] * units, greatest(1, unsplit))
        if not tile.is_mma:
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
