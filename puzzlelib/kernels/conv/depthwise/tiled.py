"""The launchers of tiled.cl."""

import math

from ....opencl.dtypes import DType, compute_dtype
from ....opencl.programs import Kernel
from ....opencl.shapes import Shape
from ....opencl.target import Target
from ....opencl.tensor import Tensor
from ....opencl.watchdog import work_of
from ...cores.map_reduce import add_up
from ...gemm.epilogue import Ending, Epilogue
from ...launch import (
    Launch,
    ceil_div,
    divisor,
    groups_to_fill,
    make_kernel,
    pack_in_order,
    planned,
    round_up,
    vec_size_for,
)
from ...spatial.windows import Axis
from ..problem import Problem

_ROWS = 4
_LONG_PLANE = 4  # tiles
_CPU_RUN = 64
_BLOCK = 7  # taps along an axis whose sums a work-item keeps in registers
_GPU_TEAM = 64  # a small one, because few tiles share each filter
_MOST_STEPS = 512  # a longer chain of float additions loses too much
_TALLY_STEPS = {"gpu": 8, "cpu": 256}  # the tiles that a work-item counts in one tally
_SINGLE = Axis(size=1, outputs=1, taps=1, stride=1, dilation=1, before=0, after=0)


_PLAIN = Ending()


def forward(p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    launch, parts = _plan_forward(y.driver.runtime.target, y.dtype, p, epilogue.ending)
    output = epilogue.output(y, parts)
    launch(x, weight, *output.arguments, writes=output.written)
    output.finish()


def backward_data(p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None:
    _plan_backward_data(dx.driver.runtime.target, dx.dtype, p)(dy, weight, dx, writes=(dx,))


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    launch, splits = _plan_backward_weights(dy.driver.runtime.target, dy.dtype, p)
    partials = dy._new((splits, dweight.size), compute_dtype(dy.dtype))
    launch(dy, x, partials, writes=(partials,))
    add_up(partials, (0,), dweight, dy.dtype)


def _xyz(problem: Problem) -> tuple[Axis, ...]:
    return (*reversed(problem.axes), _SINGLE, _SINGLE)[:3]


def _all_filters(problem: Problem) -> int:
    return problem.groups * problem.filters


def _rows(problem: Problem) -> int:
    return _ROWS if len(problem.axes) > 1 else 1


def _kernel(
    target: Target,
    dtype: DType,
    problem: Problem,
    function: str,
    group: int | None = None,
    ending: Ending = _PLAIN,
) -> Kernel:
    x, y, _ = _xyz(problem)
    reach = (_ROWS - 1) * y.stride + (y.taps - 1) * y.dilation
    return make_kernel(
        target,
        (*ending.files, "conv/depthwise/tiled.cl"),
        function,
        dtype,
        vec_size=vec_size_for(target, dtype, on_gpu=1),
        group=group,
        label=ending.label(function),
        **ending.definitions,
        AHEAD_BYTES=3072,  # beyond the rows of a tile
        ROWS=_rows(problem),
        RUN=1 if target.is_gpu else _CPU_RUN,
        SMALL=max(x.taps, y.taps, x.stride) <= _BLOCK and reach < 100,
        BLOCK_X=_block(x),
        BLOCK_Y=_block(y),
        **{f"WINDOW_{i}": f"{a.taps}, {a.stride}, {a.dilation}" for i, a in enumerate(_xyz(problem))},
    )


def _block(axis: Axis) -> int:
    return ceil_div(axis.taps, ceil_div(axis.taps, _BLOCK))


def _blocks(problem: Problem) -> Shape:
    x, y, z = _xyz(problem)
    return ceil_div(x.taps, _block(x)), ceil_div(y.taps, _block(y)), z.taps


def _grid(target: Target, dtype: DType, problem: Problem, extents: Shape) -> Shape:
    width, height, depth = extents
    return ceil_div(width, vec_size_for(target, dtype, on_gpu=1)), ceil_div(height, _rows(problem)), depth


def _parameters(problem: Problem, grid: Shape, tiles: int, split_tiles: int = 0) -> bytes:
    axes = _xyz(problem)
    return pack_in_order(
        ((axis.size, axis.outputs, axis.before) for axis in axes),
        (math.prod(axis.size for axis in axes), math.prod(axis.outputs for axis in axes), tiles),
        map(divisor, (*grid, problem.groups, problem.filters, *_blocks(problem), _all_filters(problem))),
        split_tiles,
    )


def _tile_work(dtype: DType, problem: Problem, taps: int) -> int:
    """With a load for each product, though the cache serves most, and for each row between the taps."""
    products = _rows(problem) * taps
    return work_of(products, products * _xyz(problem)[1].dilation + _rows(problem), dtype)


def _over_tiles(
    target: Target, kernel: Kernel, problem: Problem, grid: Shape, planes: int, tile_work: int
) -> Launch:
    tiles, share = problem.images * planes * math.prod(grid), kernel.group_size if target.is_gpu else _CPU_RUN
    return Launch(kernel, ceil_div(tiles, share), _parameters(problem, grid, tiles), share * tile_work)


def _over_splits(
    target: Target, kernel: Kernel, problem: Problem, grid: Shape, units: int, steps: int, tile_work: int
) -> tuple[Launch, int]:
    """A group for each of `units` and each split of a filter's tiles. With the number of splits."""
    tiles, team = problem.images * math.prod(grid), kernel.group_size
    wanted = groups_to_fill(target) * (256 // team if target.is_gpu else 1)
    splits = max(ceil_div(wanted, max(units, 1)), ceil_div(tiles, team * steps))
    split_tiles = max(team, round_up(ceil_div(tiles, splits), team))
    if not target.is_gpu and math.prod(grid) >= _LONG_PLANE:  # a plane at a time reads memory in order
        split_tiles = min(split_tiles, math.prod(grid))
    splits = max(1, ceil_div(tiles, split_tiles))
    parameters = _parameters(problem, grid, tiles, split_tiles)
    return Launch(kernel, units * splits, parameters, split_tiles * tile_work), splits


def _team(target: Target) -> int:
    return min(_GPU_TEAM, target.max_group) if target.is_gpu else 1


@planned
def _plan_forward(target: Target, dtype: DType, problem: Problem, ending: Ending) -> tuple[Launch, int]:
    grid = _grid(target, dtype, problem, tuple(axis.outputs for axis in _xyz(problem)))
    kernel = _kernel(target, dtype, problem, "depthwise", _team(target) if ending.tallies else None, ending)
    filters, work = _all_filters(problem), _tile_work(dtype, problem, math.prod(problem.kernel))
    if ending.tallies:
        return _over_splits(target, kernel, problem, grid, filters, _TALLY_STEPS[target.schedule], work)
    return _over_tiles(target, kernel, problem, grid, filters, work), 0


@planned
def _plan_backward_data(target: Target, dtype: DType, problem: Problem) -> Launch:
    x, y, z = _xyz(problem)
    extents = ceil_div(x.size + x.before % x.stride, x.stride), y.size + y.before % y.stride, z.size
    kernel = _kernel(target, dtype, problem, "depthwise_backward_data")
    work = _tile_work(dtype, problem, problem.filters * math.prod(problem.kernel))
    return _over_tiles(target, kernel, problem, _grid(target, dtype, problem, extents), problem.groups, work)


@planned
def _plan_backward_weights(target: Target, dtype: DType, problem: Problem) -> tuple[Launch, int]:
    kernel = _kernel(target, dtype, problem, "depthwise_backward_weights", _team(target))
    grid = _grid(target, dtype, problem, tuple(axis.outputs for axis in _xyz(problem)))
    units = _all_filters(problem) * math.prod(_blocks(problem))
    work = _tile_work(dtype, problem, math.prod(map(_block, _xyz(problem)[:2])))
    return _over_splits(target, kernel, problem, grid, units, _MOST_STEPS, work)
