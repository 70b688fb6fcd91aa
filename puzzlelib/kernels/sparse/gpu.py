"""The launchers of gpu.cl."""

from collections.abc import Sequence

from ...opencl import FLOAT64, DType, Kernel, Target, Tensor, compute_dtype
from ..gemm.gpu_schedule import fits
from ..gemm.loaders import widest
from ..gemm.tiles import Operands, Tile
from ..launch import Launch, ceil_div, groups_to_fill, planned, round_up
from ..launch.workspaces import sparse_partials
from ..pointwise.elementwise import assign
from .arrangement import ConvAlgo, Part, pairs_of
from .layer import Layer, pack_part
from .rulebook import Neighbors

# Few rows, since a tile multiplies each tap that any of them has.
_TILES = Tile(32, 32, 4, 4, 8), Tile(64, 64, 4, 4, 16), Tile(64, 128, 4, 8, 8)
_MMA_TILES = Tile(32, 32, 4, 4, 32), Tile(64, 64, 4, 8, 32), Tile(64, 128, 8, 8, 32)
_FILES = "gemm/bits.cl", "gemm/strided.cl", "gemm/gathered.cl", "gemm/tile.cl"
_SHORTEST_SPLIT = 128  # rows; each split is a copy of the weight
_LONGEST_CHAIN = 4096  # of float additions


def ranking(layer: Layer) -> list[ConvAlgo]:
    """Masks save launches and passes over the output, and cost arithmetic, which wide layers have most of."""
    work = layer.channels * layer.filters
    if work >= 256 * 256 or layer.taps > 64:
        return [ConvAlgo.Native, ConvAlgo.MaskSplitImplicitGemm, ConvAlgo.MaskImplicitGemm]
    masked = [ConvAlgo.MaskImplicitGemm, ConvAlgo.MaskSplitImplicitGemm]
    return [*masked[:: -1 if work >= 64 * 64 and layer.taps > 9 else 1], ConvAlgo.Native]


def convolve(
    layer: Layer,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    parts: Sequence[Part],
    is_mirrored: bool,
    y: Tensor,
) -> None:
    tile, kernel = _kernel(x.driver.runtime.target, layer, "convolve_rows", y.dtype)
    groups = ceil_div(y.shape[0], tile.m) * layer.groups * ceil_div(layer.filters, tile.n)
    adds = parts[0].sources.shape[0] == 1  # a part of one tap may leave rows out
    k = round_up(layer.channels, tile.k)  # of a tap
    if adds:
        assign(y, 0 if bias is None else bias)
    for first_tap, sources, rows in parts:
        parameters = pack_part(
            kernel,
            count=y.shape[0],
            first_tap=first_tap,
            taps=sources.shape[0],
            is_mirrored=is_mirrored,
            adds=adds,
        )
        launch = Launch(kernel, groups, parameters, tile.work(sources.shape[0] * k, layer.dtype))
        launch(x, sources, rows, None if adds else bias, y, weight, writes=(y,))
        adds = True


def correlate(layer: Layer, dy: Tensor, x: Tensor, neighbors: Neighbors) -> Tensor:
    """The partial sums of the weight's gradient."""
    target = x.driver.runtime.target
    tile, kernel = _kernel(target, layer, "correlate_rows", compute_dtype(x.dtype))
    tiles = layer.groups * layer.taps * ceil_div(layer.filters, tile.m) * ceil_div(layer.channels, tile.n)
    wanted = ceil_div(2 * groups_to_fill(target) * 256, tiles * tile.group)
    wanted = max(min(wanted, dy.shape[0] // _SHORTEST_SPLIT), ceil_div(dy.shape[0], _LONGEST_CHAIN))
    splits = max(2, min(wanted, sparse_partials(target) // layer.weights))
    pairs, partials = pairs_of(neighbors), x._new((splits, layer.weights), compute_dtype(x.dtype))
    parameters = pack_part(
        kernel, count=dy.shape[0], taps=layer.taps, is_mirrored=neighbors.is_mirrored, splits=splits
    )
    launch = Launch(kernel, tiles * splits, parameters, tile.work(ceil_div(dy.shape[0], splits), layer.dtype))
    launch(dy, x, pairs, pairs._view((0,), pairs.size // 2), partials, writes=(partials,))
    return partials


def _tile(target: Target, operands: Operands, n: int) -> Tile:
    tiles = _MMA_TILES if operands.is_mma else [tile._replace(k=tile.k * operands.packed) for tile in _TILES]
    larger = (tile for tile in tiles[:0:-1] if tile.n < 2 * n and fits(target, operands, tile))
    return tiles[0] if operands.dtype == FLOAT64 else next(larger, tiles[0])


@planned
def _kernel(target: Target, layer: Layer, function: str, result: DType) -> tuple[Tile, Kernel]:
    for_weights = function == "correlate_rows"
    fast_a = layer.filters if for_weights else layer.channels
    fast_b = layer.filters if layer.is_transposed else layer.channels
    k_majors = not for_weights, not for_weights and not layer.is_transposed
    operands = Operands.of(target, layer.dtype, (widest(fast_a), widest(fast_b)), k_majors)
    tile = _tile(target, operands, min(layer.filters, layer.channels, 64) if for_weights else layer.filters)
    kernel = layer.kernel(
        target,
        _FILES,
        function,
        result,
        tile.group,
        A_LOADER="gathered",
        B_LOADER="gathered" if for_weights else "strided",
        A_K_MAJOR=k_majors[0],
        B_K_MAJOR=k_majors[1],
        HAS_GAPS=not for_weights,
        **tile.definitions(operands),
    )
    return tile, kernel._replace(label=operands.label(kernel.label))
