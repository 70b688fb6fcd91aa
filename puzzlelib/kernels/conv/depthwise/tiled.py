"""The launchers of tiled.cl."""

import math

from ....opencl import DType, Kernel, Shape, Target, Tensor
from ....opencl.watchdog import work_of
from ...gemm.epilogue import PLAIN, Epilogue, EpilogueConfig
from ...gemm.launches import ProductLaunch
from ...launch import Launch, ceil_div, groups_to_fill, pack, planned, round_up, vec_size_for
from ...launch.grids import evenly
from ...spatial.windows import Axis, xyz
from ..problem import Problem

_ROWS = 4
_LONG_PLANE = 4  # tiles
_CPU_RUN = 64
_BLOCK = 7  # taps along an axis whose sums a work-item keeps in registers
_SPLIT_GROUP = 64  # a small one, because few tiles share each filter
_MOST_STEPS = 512  # a longer chain of float additions loses too much
_STATS_STEPS = {"gpu": 8, "cpu": 256}  # the tiles that a work-item adds to its channel statistics


def forward(p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    _plan_forward(y.driver.runtime.target, y.dtype, p, epilogue.config).forward(x, weight, y, epilogue)


def backward_data(p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None:
    _plan_backward_data(dx.driver.runtime.target, dx.dtype, p)(dy, weight, dx, writes=(dx,))


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    _plan_backward_weights(dy.driver.runtime.target, dy.dtype, p).backward_weights(dy, x, dweight)


def _rows(problem: Problem) -> int:
    return _ROWS if len(problem.axes) > 1 else 1


def _kernel(
    target: Target,
    dtype: DType,
    problem: Problem,
    function: str,
    group: int | None = None,
    config: EpilogueConfig = PLAIN,
) -> Kernel:
    x, y, _ = xyz(problem.axes)
    reach = (_ROWS - 1) * y.stride + (y.taps - 1) * y.dilation
    return config.kernel(
        target,
        ["conv/depthwise/tiled.cl"],
        function,
        dtype,
        vec_size=vec_size_for(target, dtype, on_gpu=1),
        group=group,
        AHEAD_BYTES=3072,  # beyond the rows of a tile
        ROWS=_rows(problem),
        RUN=1 if target.is_gpu else _CPU_RUN,
        SMALL=max(x.taps, y.taps, x.stride) <= _BLOCK and reach < 100,
        BLOCK_X=_block(x),
        BLOCK_Y=_block(y),
        **{f"WINDOW_{i}": f"{a.taps}, {a.stride}, {a.dilation}" for i, a in enumerate(xyz(problem.axes))},
    )


def _block(axis: Axis) -> int:
    return evenly(axis.taps, _BLOCK)


def _blocks(problem: Problem) -> Shape:
    x, y, z = xyz(problem.axes)
    return ceil_div(x.taps, _block(x)), ceil_div(y.taps, _block(y)), z.taps


def _grid(target: Target, dtype: DType, problem: Problem, extents: Shape) -> Shape:
    width, height, depth = extents
    return ceil_div(width, vec_size_for(target, dtype, on_gpu=1)), ceil_div(height, _rows(problem)), depth


def _parameters(kernel: Kernel, problem: Problem, grid: Shape, tiles: int, split_tiles: int = 0) -> bytes:
    return pack(
        kernel,
        "Depthwise",
        problem,
        axis=xyz(problem.axes),
        tiles=tiles,
        grid=grid,
        channels=problem.groups,
        multiplier=problem.filters,
        blocks=_blocks(problem),
        filters=problem.groups * problem.filters,
        split_tiles=split_tiles,
    )


def _tile_work(dtype: DType, problem: Problem, taps: int) -> int:
    """With a load for each product, though the cache serves most, and for each row between the taps."""
    products = _rows(problem) * taps
    return work_of(products, products * xyz(problem.axes)[1].dilation + _rows(problem), dtype)


def _over_tiles(
    target: Target, kernel: Kernel, problem: Problem, grid: Shape, planes: int, tile_work: int
) -> Launch:
    tiles, share = problem.images * planes * math.prod(grid), kernel.group_size if target.is_gpu else _CPU_RUN
    return Launch(
        kernel, ceil_div(tiles, share), _parameters(kernel, problem, grid, tiles), share * tile_work
    )


def _over_splits(
    target: Target, kernel: Kernel, problem: Problem, grid: Shape, units: int, steps: int, tile_work: int
) -> ProductLaunch:
    """A group for each of `units` and each split of a filter's tiles."""
    tiles, group = problem.images * math.prod(grid), kernel.group_size
    wanted = groups_to_fill(target) * (256 // group if target.is_gpu else 1)
    splits = max(ceil_div(wanted, max(units, 1)), ceil_div(tiles, group * steps))
    split_tiles = max(group, round_up(ceil_div(tiles, splits), group))
    if not target.is_gpu and math.prod(grid) >= _LONG_PLANE:  # a plane at a time reads memory in order
        split_tiles = min(split_tiles, math.prod(grid))
    splits = max(1, ceil_div(tiles, split_tiles))
    parameters = _parameters(kernel, problem, grid, tiles, split_tiles)
    return ProductLaunch(Launch(kernel, units * splits, parameters, split_tiles * tile_work), splits)


def _split_group(target: Target) -> int:
    return min(_SPLIT_GROUP, target.max_group) if target.is_gpu else 1


@planned
def _plan_forward(target: Target, dtype: DType, problem: Problem, config: EpilogueConfig) -> ProductLaunch:
    grid = _grid(target, dtype, problem, tuple(axis.outputs for axis in xyz(problem.axes)))
    kernel = _kernel(
        target, dtype, problem, "depthwise", _split_group(target) if config.has_stats else None, config
    )
    filters, work = problem.groups * problem.filters, _tile_work(dtype, problem, math.prod(problem.kernel))
    if config.has_stats:
        return _over_splits(target, kernel, problem, grid, filters, _STATS_STEPS[target.schedule], work)
    return ProductLaunch(_over_tiles(target, kernel, problem, grid, filters, work))


@planned
def _plan_backward_data(target: Target, dtype: DType, problem: Problem) -> Launch:
    x, y, z = xyz(problem.axes)
    extents = ceil_div(x.size + x.before % x.stride, x.stride), y.size + y.before % y.stride, z.size
    kernel = _kernel(target, dtype, problem, "depthwise_backward_data")
    work = _tile_work(dtype, problem, problem.filters * math.prod(problem.kernel))
    return _over_tiles(target, kernel, problem, _grid(target, dtype, problem, extents), problem.groups, work)


@planned
def _plan_backward_weights(target: Target, dtype: DType, problem: Problem) -> ProductLaunch:
    kernel = _kernel(target, dtype, problem, "depthwise_backward_weights", _split_group(target))
    grid = _grid(target, dtype, problem, tuple(axis.outputs for axis in xyz(problem.axes)))
    units = problem.groups * problem.filters * math.prod(_blocks(problem))
    work = _tile_work(dtype, problem, math.prod(map(_block, xyz(problem.axes)[:2])))
    return _over_splits(target, kernel, problem, grid, units, _MOST_STEPS, work)
