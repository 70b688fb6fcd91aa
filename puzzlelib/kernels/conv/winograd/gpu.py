"""The launchers of gpu.cl, and of the products between its kernels."""

from collections.abc import Iterator

from ....opencl import FLOAT32, INT32, DType, Kernel, Target, Tensor
from ...gemm import Destination, Product, dense, gemm
from ...gemm.epilogue import PLAIN, Epilogue, EpilogueConfig
from ...launch import Launch, ceil_div, pack, planned, round_up
from ...launch.primitive import pack_number
from .geometry import POINTS, Geometry

_GROUP = 64  # a plane may have no more tiles than that
_ROUND_ELEMENTS = 2**25  # of transformed data at a time, so that the workspace does not grow with the batch


def cost(target: Target, g: Geometry) -> float:
    """In multiply-adds. What is transformed is written once and read once."""
    products = POINTS * round_up(g.tiles, 16) * round_up(g.channels, 16) * round_up(g.filters, 32)
    moved = (2 * POINTS + 16) * g.tiles * (g.channels + g.filters) + (2 * POINTS + 9) * g.channels * g.filters
    return 1.15 * products + 4 * moved * target.family.fmas_per_byte


def correlate(g: Geometry, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue, flipped: bool) -> None:
    target, pairs = x.driver.runtime.target, g.channels * g.filters
    output = epilogue.output(y, ceil_div(g.tiles, _group(target)))
    u = x._new((POINTS, pairs), FLOAT32)
    _over_pairs(target, x.dtype, "winograd_filters", pairs, flipped)(weight, u, writes=(u,))
    for tiles in _rounds(g):
        v = _transformed(g, tiles, "winograd_patches", x)
        m = x._new((POINTS, g.filters, v.shape[-1]), FLOAT32)
        gemm(_forward_product(g, v.shape[-1], flipped), u, v, m)
        results = _over_tiles(target, x.dtype, "winograd_results", g, tiles, g.filters, epilogue.config)
        results(m, *output.arguments, writes=output.written)
    output.finish()


def backward_weights(g: Geometry, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    pairs = g.channels * g.filters
    du = x._new((POINTS, pairs), FLOAT32)
    for tiles in _rounds(g):
        v, z = _transformed(g, tiles, "winograd_patches", x), _transformed(g, tiles, "winograd_gradients", dy)
        gemm(_weights_product(g, v.shape[-1]), z, v, du, beta=float(tiles.start > 0))
    launch = _over_pairs(x.driver.runtime.target, x.dtype, "winograd_taps", pairs, False)
    launch(du, dweight, writes=(dweight,))


def _rounds(g: Geometry) -> Iterator[range]:
    """Of equal size. Even an empty batch has one, which gives zeros as the weights' gradient."""
    count = ceil_div(POINTS * g.tiles * (g.channels + g.filters), _ROUND_ELEMENTS)
    size = max(_GROUP, round_up(ceil_div(g.tiles, max(count, 1)), _GROUP))
    return (range(first, min(first + size, g.tiles)) for first in range(0, max(g.tiles, 1), size))


def _transformed(g: Geometry, tiles: range, function: str, images: Tensor) -> Tensor:
    planes = images.shape[1]
    result = images._new((POINTS, planes, _pitch(tiles)), FLOAT32)
    launch = _over_tiles(images.driver.runtime.target, images.dtype, function, g, tiles, planes)
    launch(images, result, writes=(result,))
    return result


def _pitch(tiles: range) -> int:
    """So that the products always fetch four elements at once."""
    return round_up(len(tiles), 4)


def _group(target: Target) -> int:
    return min(_GROUP, target.max_group)


def _kernel(target: Target, dtype: DType, function: str, config: EpilogueConfig, flipped: bool) -> Kernel:
    files = ["conv/winograd/gpu.cl"]
    return config.kernel(target, files, function, dtype, vec_size=4, group=_group(target), FLIPPED=flipped)


@planned
def _over_tiles(
    target: Target,
    dtype: DType,
    function: str,
    g: Geometry,
    tiles: range,
    planes: int,
    config: EpilogueConfig = PLAIN,
) -> Launch:
    spans, parts = ceil_div(_pitch(tiles), _group(target)), ceil_div(g.tiles, _group(target))
    kernel = _kernel(target, dtype, function, config, flipped=False)
    fields = {"first": tiles.start, "count": len(tiles), "pitch": _pitch(tiles), "spans": spans}
    parameters = pack(kernel, "Round", g, g=g, stats_field=parts * g.filters, **fields)
    return Launch(kernel, planes * spans, parameters)


@planned
def _over_pairs(target: Target, dtype: DType, function: str, pairs: int, flipped: bool) -> Launch:
    kernel = _kernel(target, dtype, function, PLAIN, flipped)
    return Launch(kernel, ceil_div(pairs, _group(target)), pack_number(pairs, INT32))


@planned
def _forward_product(g: Geometry, tiles: int, flipped: bool) -> Product:
    m, n, k = g.filters, tiles, g.channels
    a, b = dense(k, m, k_last=False) if flipped else dense(m, k, k_last=True), dense(k, n, k_last=False)
    return Product(POINTS, m, n, k, a, b, Destination(m * n, n), "winograd", (g.channels, g.filters))


@planned
def _weights_product(g: Geometry, tiles: int) -> Product:
    m, n, k = g.filters, g.channels, tiles
    a, b = dense(m, k, k_last=True), dense(n, k, k_last=True)
    return Product(POINTS, m, n, k, a, b, Destination(m * n, n), "winograd_weights", (g.channels, g.filters))
