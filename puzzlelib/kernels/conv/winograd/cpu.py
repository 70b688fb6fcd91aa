"""The launchers of cpu_forward.cl and cpu_weights.cl."""

from ....opencl import DType, Target, Tensor
from ...gemm.epilogue import PLAIN, Epilogue, EpilogueConfig
from ...gemm.launches import ProductLaunch
from ...launch import Launch, ceil_div, pack, planned, round_up
from ...launch.grids import evenly
from ..registers import registers_for
from .geometry import POINTS, Geometry

_SLAB = POINTS + 1  # odd, to spread a point's vectors over the cache's sets
_MOST_TILES = 64  # of a block; with fewer, filters are transformed or fetched too often
_PATCH_BYTES = 6 << 20  # of a block's transformed patches
_KEPT_BYTES = 3 << 20  # of transformed filters, beyond which making them again is faster than fetching them
_TASKS_PER_CORE = 2

# In multiply-adds
_TILE_COST = 1100  # transforming a tile of one plane
_FILTER_COST = 600  # transforming or fetching a filter of one channel, for a block


def cost(target: Target, g: Geometry) -> float:
    registers = registers_for(target, g.filters)
    channels, filters = round_up(g.channels, registers.vec_size), round_up(g.filters, registers.filters)
    blocks = ceil_div(g.tiles, _MOST_TILES)
    products = g.channels * filters * (POINTS * g.tiles + _FILTER_COST * blocks)
    return products + _TILE_COST * g.tiles * (channels + filters)


def correlate(g: Geometry, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue, flipped: bool) -> None:
    x.driver.runtime.flops += 2 * POINTS * g.tiles * g.channels * g.filters
    _plan(x.driver.runtime.target, x.dtype, g, epilogue.config, flipped).forward(x, weight, y, epilogue)


def backward_weights(g: Geometry, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    x.driver.runtime.flops += 2 * POINTS * g.tiles * g.channels * g.filters
    _plan(x.driver.runtime.target, x.dtype, g, None, False).backward_weights(dy, x, dweight)


def _block(g: Geometry) -> tuple[int, int, int]:
    """Its images, rows and columns of tiles."""
    most = max(1, min(_MOST_TILES, _PATCH_BYTES // (4 * _SLAB * g.channels)))
    columns = evenly(g.across, most)
    rows = evenly(g.down, most // columns) if columns == g.across else 1
    is_all = (rows, columns) == (g.down, g.across)
    return evenly(g.images, most // (rows * columns)) if is_all else 1, rows, columns


@planned
def _plan(
    target: Target, dtype: DType, g: Geometry, config: EpilogueConfig | None, flipped: bool
) -> ProductLaunch:
    """Without an epilogue, of backward-weights."""
    for_weights = config is None
    vec_size, vectors, most_rows = registers_for(target, g.filters)
    if for_weights:  # rows are channels, and must not straddle a vector of them
        most_rows = 1 << (min(most_rows, vec_size).bit_length() - 1)
    block_k, function = (32, "weights") if for_weights else (64, "forward")
    point_pitch = block_k * vectors + 1
    kernel = (config or PLAIN).kernel(
        target,
        [f"conv/winograd/cpu_{function}.cl"],
        f"winograd_{function}",
        dtype,
        vec_size=vec_size,
        label="winograd_weights" if for_weights else "winograd",
        READS_AHEAD=False,
        FLIPPED=flipped,
        VECTORS=vectors,
        MOST_ROWS=most_rows,
        BLOCK_K=block_k,
        POINTS=POINTS,
        SLAB=_SLAB,
        PANEL=point_pitch,
    )

    images, rows, columns = _block(g)
    across, down, tiles = ceil_div(g.across, columns), ceil_div(g.down, rows), images * rows * columns
    blocks, groups = ceil_div(g.images, images) * across * down, ceil_div(g.filters, vectors * vec_size)
    wanted = _TASKS_PER_CORE * target.compute_units
    task_blocks = max(1, ceil_div(blocks, wanted)) if for_weights else 1
    shares = ceil_div(blocks, task_blocks)
    task_groups = ceil_div(groups, ceil_div(wanted, max(shares, 1)))
    tasks = shares * ceil_div(groups, task_groups)

    # A worker's scratch memory, in vectors: the stage, the patches, a group's tiles, then its filters.
    panel = block_k * vectors * _SLAB if for_weights else POINTS * point_pitch
    panels = task_groups * ceil_div(g.channels, block_k)
    is_reused = task_blocks > 1 if for_weights else blocks > target.compute_units
    keeps = is_reused and panels * panel * target.vector_bytes <= _KEPT_BYTES
    second = max((4 * rows + 2) * (4 * columns + 2), 9 * max(vectors * vec_size, block_k)) + vec_size
    third = second + ceil_div(g.channels, vec_size) * tiles * _SLAB
    fourth = third + tiles * vectors * _SLAB
    scratch = fourth + panel * (panels if keeps else 1)

    parameters = pack(
        kernel,
        "Problem",
        g=g,
        blocks={"images": images, "rows": rows, "columns": columns, "across": across, "down": down},
        block_count=blocks,
        task_blocks=task_blocks,
        task_filters=task_groups * vectors * vec_size,
        tasks=tasks,
        shares=shares,
        keeps_filters=keeps,
        starts=(second, third, fourth),
        scratch=scratch,
    )
    launch = Launch(kernel, min(tasks, target.compute_units), parameters)
    return ProductLaunch(launch, shares if for_weights else g.images * across * down, scratch * vec_size)
