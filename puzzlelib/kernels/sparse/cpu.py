"""The launchers of cpu.cl."""

from collections.abc import Sequence
from typing import NamedTuple

from ...opencl.dtypes import INT32, DType, compute_dtype
from ...opencl.programs import Kernel
from ...opencl.target import Target
from ...opencl.tensor import Tensor
from ..cores.workers import ticket
from ..launch import Launch, ceil_div, pack_in_order, planned, round_up, vec_size_for
from .arrangement import ConvAlgo, Part
from .layer import Layer
from .rulebook import Neighbors

_TILE_ELEMENTS = 1 << 15  # of the rows that a tile writes, which stay in the second-level cache
_LIST_ROOM = 32  # for the pairs that are prefetched
_TASKS_PER_CORE = 4
_MOST_PARTIALS = 1 << 22
_SHORTEST_SPLIT = 128  # rows; each split is a copy of the weight


def ranking(layer: Layer) -> list[ConvAlgo]:
    """No order of the rows saves arithmetic here, and that of their keys suits the cache best."""
    return list(ConvAlgo)


class _Plan(NamedTuple):
    kernel: Kernel
    tile: int
    width: int  # of a strip
    scratch: int  # for one worker, as are the lists
    lists: int

    def launch(self, tasks: int, parameters: bytes, *arguments: Tensor | None, out: Tensor) -> None:
        workers = min(tasks, out.driver.runtime.target.compute_units)
        scratch = out._new((workers * self.scratch,), compute_dtype(out.dtype))
        lists = out._new((workers * self.lists,), INT32)
        launch = Launch(self.kernel, workers, parameters)
        launch(*arguments, scratch, lists, ticket(out.driver), writes=(out, scratch, lists))


def convolve(
    layer: Layer,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    parts: Sequence[Part],
    is_mirrored: bool,
    y: Tensor,
) -> None:
    target = x.driver.runtime.target
    plan = _plan(target, layer, y.dtype, False)
    strips = layer.groups * layer.taps * ceil_div(layer.filters, plan.width)
    packed = x._new((strips, layer.channels, plan.width), compute_dtype(x.dtype))
    packing = plan.kernel._replace(function="pack_weights", label="pack_weights")
    Launch(packing, strips, pack_in_order(0))(weight, packed, writes=(packed,))
    tile = min(plan.tile, max(64, ceil_div(len(y) * layer.groups, _TASKS_PER_CORE * target.compute_units)))
    tasks = ceil_div(len(y), tile) * layer.groups
    for number, (first_tap, sources, rows) in enumerate(parts):
        parameters = pack_in_order(len(y), first_tap, len(sources), is_mirrored, number > 0, 0, tile, tasks)
        plan.launch(tasks, parameters, x, sources, rows, None if number else bias, y, packed, out=y)


def correlate(layer: Layer, dy: Tensor, x: Tensor, neighbors: Neighbors) -> Tensor:
    """The partial sums of the weight's gradient."""
    wanted = ceil_div(_TASKS_PER_CORE * x.driver.runtime.target.compute_units, layer.groups)
    splits = max(2, min(wanted, len(dy) // _SHORTEST_SPLIT, _MOST_PARTIALS // layer.weights))
    taps = ceil_div(layer.taps, ceil_div(wanted, splits))
    tasks = layer.groups * splits * ceil_div(layer.taps, taps)
    partials = x._new((splits, layer.weights), compute_dtype(x.dtype))
    parameters = pack_in_order(len(dy), 0, taps, neighbors.is_mirrored, 0, splits, 0, tasks)
    plan = _plan(x.driver.runtime.target, layer, partials.dtype, True)
    plan.launch(tasks, parameters, dy, x, neighbors.table, neighbors.order, partials, out=partials)
    return partials


@planned
def _plan(target: Target, layer: Layer, result: DType, for_weights: bool) -> _Plan:
    vec_size, registers = vec_size_for(target, layer.dtype, on_gpu=4), 24 if target.vector_bytes == 64 else 12
    vectors = ceil_div(layer.channels if for_weights else layer.filters, vec_size)
    strip = min(
        (4, 3, 2, 1) if registers == 24 else (2, 3, 1),
        key=lambda n: round_up(vectors, n) * (1 + (n == 1) / 2),
    )
    rows, width = min(12, registers // strip), strip * vec_size
    tile = min(1024, max(256, _TILE_ELEMENTS // layer.filters))
    if for_weights:
        scratch = (
            8 * rows * (round_up(layer.channels, width) + round_up(round_up(layer.filters, rows), vec_size))
        )
    else:
        scratch = 8 * rows * round_up(layer.channels, vec_size) + (tile + 1) * round_up(layer.filters, width)
    lists = 2 * (layer.taps * tile + _LIST_ROOM) + layer.taps + 1
    kernel = layer.kernel(
        target,
        ("gemm/block.cl",),
        "correlate_rows" if for_weights else "convolve_rows",
        result,
        1,
        FOR_WEIGHTS=for_weights,
        STRIP=strip,
        MICRO_ROWS=rows,
        TILE=tile,
        SCRATCH=scratch,
        LIST_INTS=lists,
    )
    return _Plan(kernel, tile, width, scratch, lists)
