"""Every tile of the GPU schedule, on products that cross its edges."""

from collections.abc import Iterator

from ..kernels.conv import implicit
from ..kernels.conv.choice import ALGORITHMS, KEY_ENDING
from ..kernels.gemm.gpu_schedule import TILES, Tile, is_valid
from ..opencl.dtypes import DType, compute_dtype
from ..opencl.target import Target
from ..opencl.tuning import Choice, Tunable, TuningTable
from . import all_checks
from .record import Case, Check, normal
from .records.conv.passes import Layer

_SPLIT_DEPTH = 48  # three steps of any tile, so that a local buffer is used again


class OneTile(TuningTable):
    """Makes products of every convolution, and gives every product the same tile."""

    def __init__(self, tile: Tile, split_depth: int = _SPLIT_DEPTH) -> None:
        super().__init__(None)
        self._choice = (*tile, split_depth)

    def get(self, problem: Tunable) -> Choice:
        return (ALGORITHMS.index(implicit),) if problem.key.endswith(KEY_ENDING) else self._choice


def tiles_for(target: Target, dtype: DType) -> list[Tile]:
    return [tile for tile in TILES if is_valid(target, compute_dtype(dtype), (*tile, _SPLIT_DEPTH))]


def edge_cases(tile: Tile) -> Iterator[tuple[Check, Case]]:
    """One tile and a bit in each direction. Between them they use every loader in each orientation and
    width, both local buffers, a ragged last step, splits, and contiguous and scattered outputs."""
    checks, rows, columns = all_checks(), tile.rows, tile.columns
    yield checks["matmul"], Case(normal(rows + 3, 20), normal(20, columns + 4))
    yield (
        checks["matmul"],
        Case(normal(51, rows + 1), normal(columns + 3, 51), transpose_a=True, transpose_b=True),
    )
    yield (
        checks["matmul"],
        Case(normal(rows + 3, 20), normal(columns + 1, 20), transpose_b=True, bias=normal(columns + 1)),
    )
    width = columns // 6 + 1
    yield checks["conv"], Layer((2, 2, 3, width), (rows + 1, 2, 3, 3), padding=1).forward()
    yield (
        checks["conv_backward_data"],
        Layer((2, rows + 4, 3, 2 * width), (3, rows + 4, 3, 2), (1, 2), (1, 0)).backward_data(),
    )
    channels = columns // 9 + 1
    yield (
        checks["conv_backward_weights"],
        Layer((3, channels, 3, 4), (rows + 1, channels, 3, 3), padding=1).backward_weights(),
    )
