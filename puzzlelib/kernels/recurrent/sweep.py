"""The launcher of sweep.cl: all steps of one layer, given the input's share of its gates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...opencl.dtypes import BOOL, DType, compute_dtype
from ...opencl.faults import FAULTS
from ...opencl.programs import Kernel
from ...opencl.target import Target
from ...opencl.tensor import Tensor
from ...opencl.watchdog import most_group_work, work_of
from ..gemm.matmul import matmul
from ..launch import (
    Launch,
    ceil_div,
    divisor,
    group_size,
    make_kernel,
    pack_in_order,
    planned,
    round_up,
    vec_size_for,
)
from ..pointwise.elementwise import assign

GATES = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}  # in the order of the cells in cells.cl

_FILES = "pointwise/functions.cl", "recurrent/cells.cl", "recurrent/product.cl", "recurrent/sweep.cl"
_MOST_STEPS = 256  # of one launch, which must not look like a hang to a display's watchdog
_CELL_ACCESSES = 4  # loads and stores for each gate, with those of the states
_GROUP_BYTES = 1024  # over the size of a real: the largest group whose sums take half of local memory

# What the parts of a step cost, in multiply-adds of one core.
_LAUNCH_COST = 600_000
_WEIGHT_COST = 4  # fetching one, for all the samples of a task


class Trace(NamedTuple):
    """What a sweep leaves for its derivative. Each is (directions, steps, batch, ...)."""

    gates: Tensor  # activated
    earlier: Tensor | None  # h before each step
    extra: Tensor | None  # see cells.cl


def mark_active(lengths: Tensor, steps: int, dtype: DType) -> Tensor:
    """(steps, batch, 1) bool, from int64 lengths. `dtype` only picks a program that is built anyway."""
    active = lengths._new((steps, lengths.size, 1), BOOL)
    kernel = _kernel(lengths.driver.runtime.target, dtype, "mark_active")
    marking = pack_in_order(steps, active.size, divisor(lengths.size))
    launch = Launch(kernel, ceil_div(active.size, kernel.group_size), marking)
    launch(lengths, active, FAULTS, writes=(active,))
    return active


def sweep(
    mode: str,
    gates: Tensor,
    h: Tensor,
    c: Tensor | None,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor | None],
    active: Tensor | None,
    keep: bool = False,
    keep_earlier: bool = False,
) -> tuple[Tensor, Trace]:
    """The layer's output. The states move on in place, and `c` has the dtype of the arithmetic.

    The Trace is valid with `keep`, and `gates` is then part of it.
    """
    directions, steps, batch, width = gates.shape
    sizes = _Sizes(directions, steps, batch, h.shape[-1])
    plan = _plan(gates.driver.runtime.target, gates.dtype, "sweep_forward", mode, sizes)
    y, spare, kept = h._new((steps, batch, directions * sizes.hidden)), h._new(), tuple(sizes)
    earlier = h._new(kept) if keep_earlier or (keep and mode == "gru") else None
    trace = Trace(gates, earlier, h._new(kept) if keep and mode in ("gru", "lstm") else None)
    panels = _pack_panels(weights, biases, transposed=True) if plan.multiplies else None
    products = None if plan.multiplies else h._new((directions, batch, width))
    arguments = panels, products, active, *trace, y, h, spare, c, np.int32(keep)
    writes = (y, h, gates) if c is None else (y, h, gates, c)
    for first in range(0, steps, plan.steps):
        if products is not None:
            for index, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
                state = part(spare if first % 2 else h, index)
                matmul(state, weight, transpose_b=True, bias=bias, out=part(products, index))
        plan.launch(*arguments, pack_in_order(first, min(first + plan.steps, steps)), writes=writes)
    if steps % 2:
        assign(h, spare)
    return y, trace


def sweep_backward(
    mode: str,
    dy: Tensor,
    trace: Trace,
    dh: Tensor,
    dc: Tensor | None,
    weights: Sequence[Tensor],
    active: Tensor | None,
    to_start: bool = True,
) -> tuple[Tensor, Tensor]:
    """The gradients of the input's share of the gates and of the recurrent share.

    `dh` and `dc`, in the dtype of the arithmetic, move back in place. `dh` arrives only with `to_start`.
    """
    directions, steps, batch, _ = trace.gates.shape
    sizes = _Sizes(directions, steps, batch, dh.shape[-1])
    plan = _plan(dy.driver.runtime.target, dy.dtype, "sweep_backward", mode, sizes)
    dinputs = trace.gates._new()
    drecurrent = dinputs._new() if mode == "gru" else dinputs
    panels = _pack_panels(weights, [None] * directions, transposed=False) if plan.multiplies else None
    products = None if plan.multiplies else dy._new(dh.shape)
    arguments = panels, products, active, *trace, dy, dinputs, drecurrent, dh, dc
    writes, end = (dh,) if dc is None else (dh, dc), steps + to_start
    for first in range(0, end, plan.steps):
        if products is not None and first > 0:
            for index, weight in enumerate(weights):
                done = part(part(drecurrent, index), first - 1 if index else steps - first)
                matmul(done, weight, out=part(products, index))
        plan.launch(*arguments, pack_in_order(first, min(first + plan.steps, end)), writes=writes)
    return dinputs, drecurrent


def part(x: Tensor, index: int) -> Tensor:
    """x[index], unrecorded."""
    return x._view(x.shape[1:], index * (x.size // x.shape[0]))


def _pack_panels(weights: Sequence[Tensor], biases: Sequence[Tensor | None], transposed: bool) -> Tensor:
    first, (width, hidden) = weights[0], weights[0].shape
    launch, size = _plan_packing(first.driver.runtime.target, first.dtype, width, hidden, transposed)
    panels = first._new((len(weights), size), compute_dtype(first.dtype))
    for index, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        launch(weight, bias, part(panels, index), writes=(panels,))
    return panels


class _Tile(NamedTuple):
    rows: int
    units: int
    vec_size: int
    pack_run: int


def _tile(target: Target, dtype: DType) -> _Tile:
    if target.is_gpu:
        return _Tile(4, 16, 1, 4)
    vec_size = vec_size_for(target, dtype, on_gpu=1)
    return _Tile(8 if target.vector_bytes == 64 else 4, 2 * vec_size, vec_size, 64)  # half of the registers


@planned
def _kernel(target: Target, dtype: DType, function: str) -> Kernel:
    """All are in one program, whatever the cell and the sizes."""
    tile = _tile(target, dtype)
    group = min(group_size(target), _GROUP_BYTES // compute_dtype(dtype).itemsize)
    definitions = {"TILE_ROWS": tile.rows, "TILE_UNITS": tile.units, "PACK_RUN": tile.pack_run}
    return make_kernel(
        target, _FILES, function, dtype, vec_size=tile.vec_size, group=group, label=None, **definitions
    )


@planned
def _plan_packing(
    target: Target, dtype: DType, width: int, hidden: int, transposed: bool
) -> tuple[Launch, int]:
    """Also the elements of one direction's panels."""
    tile, kernel, gates = _tile(target, dtype), _kernel(target, dtype, "pack_panels"), width // hidden
    columns, runs = gates * round_up(hidden, tile.units), ceil_div(hidden, tile.pack_run)
    count, strides = columns // tile.vec_size * runs, (hidden, 1) if transposed else (1, hidden)
    packing = pack_in_order(hidden, strides, count, divisor(runs), divisor(gates))
    return Launch(kernel, ceil_div(count, kernel.group_size), packing), columns * (hidden + 1)


class _Sizes(NamedTuple):
    directions: int
    steps: int
    batch: int
    hidden: int


def _cut(target: Target, tile: _Tile, sizes: _Sizes, whole: bool) -> tuple[int, int, int]:
    """The samples and the tiles of a task, and the number of tasks. A CPU takes few, and large ones."""
    tiles = ceil_div(sizes.hidden, tile.units)
    columns = sizes.directions * (1 if whole else tiles)
    rows = 1 if target.is_gpu else ceil_div(max(sizes.batch, 1), ceil_div(target.compute_units, columns))
    rows = round_up(rows, tile.rows)
    return rows, tiles if whole else 1, columns * ceil_div(sizes.batch, rows)


def _choose(target: Target, tile: _Tile, sizes: _Sizes, gates: int) -> tuple[bool, bool]:
    """Whether the kernel multiplies, and whether a task has all units of its samples."""
    cores, weights = target.compute_units, gates * sizes.hidden**2
    # One step does not repay packing. On a GPU, a large product repays the launches of the faster core.
    if sizes.steps == 1 or (
        target.is_gpu and sizes.directions * sizes.batch * weights > cores * _LAUNCH_COST
    ):
        return False, False

    def cost(whole: bool) -> int:
        rows, tiles, tasks = _cut(target, tile, sizes, whole)
        return ceil_div(tasks, cores) * (rows + _WEIGHT_COST) * tiles * tile.units * gates * sizes.hidden

    return True, cost(whole=True) <= cost(whole=False) + _LAUNCH_COST


class _Plan(NamedTuple):
    launch: Launch
    steps: int  # of one launch
    multiplies: bool  # or else the GEMM core does


@planned
def _plan(target: Target, dtype: DType, function: str, mode: str, sizes: _Sizes) -> _Plan:
    tile, kernel, gates = _tile(target, dtype), _kernel(target, dtype, function), GATES[mode]
    multiplies, whole = _choose(target, tile, sizes, gates)
    if not multiplies:  # then a cell for each work-item
        tile = tile._replace(rows=max(tile.rows, kernel.group_size // tile.units))
    task_rows, task_tiles, tasks = _cut(target, tile, sizes, whole)
    tiles, share = ceil_div(sizes.hidden, tile.units), kernel.group_size // (tile.units // 4) // gates
    parameters = pack_in_order(
        (list(GATES).index(mode), gates, sizes, tiles),
        (tile.rows, task_rows, task_tiles),
        map(divisor, (ceil_div(sizes.batch, task_rows), tiles // task_tiles, share)),
    )
    columns = task_tiles * tile.units * gates
    weights = columns * sizes.hidden * multiplies
    loads = weights * ceil_div(task_rows, tile.rows) + _CELL_ACCESSES * task_rows * columns
    work = work_of(task_rows * weights, loads, compute_dtype(dtype))  # of a task in one step
    steps = max(1, min(_MOST_STEPS, most_group_work(target) // max(work, 1))) if whole else 1
    return _Plan(Launch(kernel, tasks, parameters, work * min(steps, sizes.steps + 1)), steps, multiplies)
