"""The tile of each pass of attention on a Target, and its program."""

import math
from enum import Enum
from typing import Any, NamedTuple

from ...opencl import DType, Kernel, Shape, Target, compute_dtype
from ..launch import make_kernel, matrix_for, planned, round_up, vec_size_for
from ..launch.grids import power_of_two
from ..launch.matrix import Matrix

_BLOCK = 64
_WIDEST_FRAGMENTS = 128  # columns of the outer rows that fit the registers


class Pass(Enum):
    """Each is a kernel."""

    FORWARD = "attention_forward"
    DECODE = "attention_decode"
    BACKWARD = "attention_backward"
    BACKWARD_QUERIES = "attention_backward_queries"


class Tile(NamedTuple):
    block: int  # outer rows
    step: int  # inner rows
    width: int  # the columns of a result that one task accumulates
    group: int  # work-items
    matrix: Matrix | None = None

    @property
    def is_mma(self) -> bool:
        return self.matrix is not None and self.matrix.is_mma


def tile_for(target: Target, dtype: DType, columns: int, kind: Pass) -> Tile:
    if not target.is_gpu:
        return Tile(_BLOCK, _BLOCK, columns, 1)
    matrix = matrix_for(target, dtype)
    if matrix is None or not matrix.is_mma:
        return _tile_of_items(target, dtype, columns, kind)._replace(matrix=matrix)
    group, depth = _BLOCK // 16 * matrix.lanes, round_up(columns, 32)
    if depth > _WIDEST_FRAGMENTS or group > target.max_group:
        return _tile_of_items(target, dtype, columns, kind)
    # Those that fit beside the fragments and the accumulators.
    # On RDNA3, whose fragments are the largest, rows that are fetched by elements take the rest.
    is_tight = depth > 64 or (target.matrix == "rdna3" and columns % 8 != 0)
    step = {Pass.FORWARD: (64, 32), Pass.BACKWARD: (32, 16), Pass.BACKWARD_QUERIES: (32, 32)}[kind][is_tight]
    return Tile(_BLOCK, step, 64 if kind is Pass.BACKWARD and depth > 96 else depth, group, matrix)


def _tile_of_items(target: Target, dtype: DType, columns: int, kind: Pass) -> Tile:
    """A work-item has 8 x 4 of the tile where its registers allow, and else 4 x 4."""
    if compute_dtype(dtype).itemsize == 8:
        return Tile(32, 32, 32, 64)
    width, family = min(max(32, power_of_two(columns)), 128), target.family
    if target.max_group < 256:
        return Tile(32, 32, min(width, 64), 64)
    # With more than 128 registers, GCN has one wavefront on each SIMD.
    widest = 32 if family.item_outputs < 64 else 64 if family.name == "gcn" else 128
    widest = max(32, widest // 2) if kind is Pass.BACKWARD else widest
    return Tile(_BLOCK, _BLOCK, width, 128 if width <= widest else 256)


def decoding_tile(target: Target, dtype: DType, columns: int, rows: int) -> Tile:
    most = 8 if dtype.itemsize < 8 else 4
    block = next((count for count in (1, 2, 4) if rows <= count < most), most)
    if not target.is_gpu:
        return Tile(block, 0, round_up(columns, 32), 1)
    least = 64 if dtype.itemsize == 2 else 32  # 8 pieces
    return Tile(block, 0, max(least, power_of_two(columns)), min(128, target.max_group))


def vec_size_of(target: Target, dtype: DType, tile: Tile) -> int:
    return vec_size_for(target, dtype, on_gpu=1 if tile.is_mma else 4)


@planned
def kernel_for(
    target: Target, dtype: DType, tile: Tile, dims: Shape, kind: Pass, merge: bool = False
) -> Kernel:
    """That of the pass, or its merge. Passes with one tile share a program."""
    packed = 2 if (dtype.itemsize == 2 if kind is Pass.DECODE else tile.matrix) else 1
    definitions: dict[str, Any] = {"BLOCK": tile.block, "STEP": tile.step, "MMA": tile.is_mma}
    if target.is_gpu:
        files = ["attention/task.cl", "attention/pieces.cl"]
        definitions |= {
            "WIDTH": tile.width,
            "PACKED": packed,
            "IN_PIECES": math.gcd(*dims) % (4 * packed) == 0,
        }
        definitions |= {"DEPTH": round_up(max(dims), 32)} if tile.is_mma else {}
    else:
        files = ["cores/workers.cl", "attention/task.cl"]
        definitions |= {"WIDTH": tile.width * (kind is Pass.DECODE), "MICRO_ROWS": target.vector_bytes // 8}
    if kind is Pass.DECODE:
        files.append("attention/decode.cl")
    else:
        schedule = ["gpu", "fragments" if tile.is_mma else "items"] if target.is_gpu else ["cpu"]
        shared = [each for each in _FILES if each is kind or _shares(target, dtype, max(dims), each, tile)]
        files += [
            "pointwise/random.cl",
            *(f"attention/{name}.cl" for name in ("dropout", *schedule, "scores")),
        ]
        files += [_FILES[each] for each in shared]
    function = "attention_merge" if merge else kind.value
    return make_kernel(
        target,
        (*files, "attention/merge.cl"),
        function,
        dtype,
        vec_size=vec_size_of(target, dtype, tile),
        group=tile.group,
        label=tile.matrix.label(function) if tile.matrix and not merge else None,
        **definitions,
    )


_FILES = {
    Pass.FORWARD: "attention/forward.cl",
    Pass.BACKWARD: "attention/backward.cl",
    Pass.BACKWARD_QUERIES: "attention/backward_queries.cl",
}


def _shares(target: Target, dtype: DType, columns: int, kind: Pass, tile: Tile) -> bool:
    return (tile.is_mma or kind is not Pass.BACKWARD_QUERIES) and tile_for(
        target, dtype, columns, kind
    ) == tile
