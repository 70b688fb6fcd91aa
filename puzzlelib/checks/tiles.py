"""Every tile of the GPU schedule, on products that cross its edges."""

from collections.abc import Iterator

from ..kernels.conv import implicit
from ..kernels.conv.choice import ALGORITHMS, KEY_ENDING
from ..kernels.gemm.gpu_schedule import fits
from ..kernels.gemm.tiles import Operands, Tile, tiles_of
from ..opencl import DType, Target
from ..opencl.tuning import Choice, Tunable, TuningTable
from . import all_checks
from .record import Case, Check, normal
from .records.conv.passes import Layer

_K_PER_SPLIT = 80  # three steps or more of any tile, so that a local buffer is used again


class OneTile(TuningTable):
    """Makes products of every convolution, and gives every product the same tile, or with None its own."""

    def __init__(self, tile: Tile | None, k_per_split: int = _K_PER_SPLIT) -> None:
        super().__init__(None)
        self._choice = None if tile is None else (*tile, k_per_split)

    def get(self, problem: Tunable) -> Choice | None:
        return (ALGORITHMS.index(implicit),) if problem.key.endswith(KEY_ENDING) else self._choice


def tiles_for(target: Target, dtype: DType) -> list[Tile]:
    operands = Operands.of(target, dtype, (1, 1), (False, False))
    return [tile for tile in tiles_of(operands.matrix) if fits(target, operands, tile)]


def edge_cases(tile: Tile) -> Iterator[tuple[Check, Case]]:
    """One tile and a bit in each direction. Between them they use every loader in each orientation and
    width, both local buffers, a ragged last step, split-K, and contiguous and scattered outputs."""
    checks, m, n = all_checks(), tile.m, tile.n
    matmul, width, channels = checks["matmul"], n // 6 + 1, n // 9 + 1
    yield matmul, Case(normal(m + 3, 20), normal(20, n + 4))
    yield matmul, Case(normal(83, m + 1), normal(n + 3, 83), transpose_a=True, transpose_b=True)
    yield matmul, Case(normal(m + 3, 40), normal(n + 1, 40), transpose_b=True, bias=normal(n + 1))
    yield matmul, Case(normal(19, m + 8), normal(19, n + 8), transpose_a=True)
    yield checks["conv"], Layer((2, 2, 3, width), (m + 1, 2, 3, 3), padding=1).forward()
    strided = Layer((2, m + 4, 3, 2 * width), (3, m + 4, 3, 2), (1, 2), (1, 0))
    yield checks["conv_backward_data"], strided.backward_data()
    padded = Layer((3, channels, 3, 4), (m + 1, channels, 3, 3), padding=1)
    yield checks["conv_backward_weights"], padded.backward_weights()
