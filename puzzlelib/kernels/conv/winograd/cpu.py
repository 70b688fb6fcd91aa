"""The launchers of cpu_forward.cl and cpu_weights.cl."""

import math
from typing import NamedTuple

from ....opencl.dtypes import FLOAT32, DType
from ....opencl.target import Target
from ....opencl.tensor import Tensor
from ...cores.map_reduce import add_up
from ...cores.workers import ticket
from ...gemm.epilogue import Ending, Epilogue
from ...launch import Launch, ceil_div, divisor, make_kernel, pack_in_order, planned, round_up
from ..registers import evenly, registers_for
from .geometry import POINTS, Geometry

_SLAB = POINTS + 1
_MOST_TILES = 64  # of a block; with fewer, filters are transformed or fetched too often
_PATCH_BYTES = 6 << 20  # of a block's transformed patches
_KEPT_BYTES = 3 << 20  # of transformed filters, beyond which making them again is faster than fetching them
_TASKS_PER_CORE = 2
_PLAIN = Ending()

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
    plan = _plan(x.driver.runtime.target, x.dtype, g, epilogue.ending, flipped)
    output, scratch = epilogue.output(y, plan.parts), x._new((plan.scratch,), FLOAT32)
    x.driver.runtime.flops += 2 * POINTS * g.tiles * g.channels * g.filters
    plan.launch(x, weight, *output.arguments, scratch, ticket(x.driver), writes=(*output.written, scratch))
    output.finish()


def backward_weights(g: Geometry, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    plan = _plan(x.driver.runtime.target, x.dtype, g, None, False)
    is_final = plan.parts == 1 and x.dtype == FLOAT32
    partials = dweight if is_final else x._new((plan.parts, dweight.size), FLOAT32)
    scratch = x._new((plan.scratch,), FLOAT32)
    x.driver.runtime.flops += 2 * POINTS * g.tiles * g.channels * g.filters
    plan.launch(dy, x, partials, scratch, ticket(x.driver), writes=(partials, scratch))
    if not is_final:
        add_up(partials, (0,), dweight, FLOAT32)


class _Plan(NamedTuple):
    launch: Launch
    scratch: int  # elements
    parts: int  # of tallies, or of the weights' gradient


def _block(g: Geometry) -> tuple[int, int, int]:
    """Its images, rows and columns of tiles."""
    most = max(1, min(_MOST_TILES, _PATCH_BYTES // (4 * _SLAB * g.channels)))
    columns = evenly(g.across, most)
    rows = evenly(g.down, most // columns) if columns == g.across else 1
    is_whole = (rows, columns) == (g.down, g.across)
    return evenly(g.images, most // (rows * columns)) if is_whole else 1, rows, columns


@planned
def _plan(target: Target, dtype: DType, g: Geometry, ending: Ending | None, flipped: bool) -> _Plan:
    """Without an ending, of backward-weights."""
    for_weights, ending = ending is None, ending or _PLAIN
    vec_size, vectors, most_rows = registers_for(target, g.filters)
    if for_weights:  # rows are channels, and must not straddle a vector of them
        most_rows = 1 << (min(most_rows, vec_size).bit_length() - 1)
    depth, function = (32, "weights") if for_weights else (64, "forward")
    kernel = make_kernel(
        target,
        (*ending.files, f"conv/winograd/cpu_{function}.cl"),
        f"winograd_{function}",
        dtype,
        vec_size=vec_size,
        label=ending.label("winograd_weights" if for_weights else "winograd"),
        READS_AHEAD=False,
        FLIPPED=flipped,
        VECTORS=vectors,
        MOST_ROWS=most_rows,
        DEPTH=depth,
        **ending.definitions,
    )

    images, rows, columns = _block(g)
    grid, tiles = (ceil_div(g.across, columns), ceil_div(g.down, rows)), images * rows * columns
    blocks, groups = ceil_div(g.images, images) * math.prod(grid), ceil_div(g.filters, vectors * vec_size)
    wanted = _TASKS_PER_CORE * target.compute_units
    task_blocks = max(1, ceil_div(blocks, wanted)) if for_weights else 1
    shares = ceil_div(blocks, task_blocks)
    task_groups = ceil_div(groups, ceil_div(wanted, max(shares, 1)))
    tasks = shares * ceil_div(groups, task_groups)

    # A worker's scratch memory, in vectors: the stage, the patches, a group's tiles, then its filters.
    panel = depth * vectors * _SLAB if for_weights else POINTS * (depth * vectors + 1)
    panels = task_groups * ceil_div(g.channels, depth)
    is_reused = task_blocks > 1 if for_weights else blocks > target.compute_units
    keeps = is_reused and panels * panel * target.vector_bytes <= _KEPT_BYTES
    second = max((4 * rows + 2) * (4 * columns + 2), 9 * max(vectors * vec_size, depth)) + vec_size
    third = second + ceil_div(g.channels, vec_size) * tiles * _SLAB
    fourth = third + tiles * vectors * _SLAB
    scratch = fourth + panel * (panels if keeps else 1)

    parameters = pack_in_order(
        g,
        (images, rows, columns, map(divisor, grid)),
        (blocks, task_blocks, task_groups * vectors * vec_size, tasks, divisor(shares)),
        (keeps, second, third, fourth, scratch),
    )
    workers, parts = min(tasks, target.compute_units), shares if for_weights else g.images * math.prod(grid)
    return _Plan(Launch(kernel, workers, parameters), workers * scratch * vec_size, parts)
