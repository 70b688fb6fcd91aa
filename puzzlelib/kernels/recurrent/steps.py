"""The launcher of steps.cl: all time steps of one layer, given the projection of its input."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...opencl import BOOL, DType, Kernel, Target, Tensor, compute_dtype
from ...opencl.faults import FAULTS
from ...opencl.watchdog import most_group_work, work_of
from ..gemm.matmul import matmul
from ..launch import Launch, ceil_div, group_size, make_kernel, pack, planned, round_up, vec_size_for
from ..pointwise.elementwise import assign

GATES = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}

_CELLS = {mode: number for number, mode in enumerate(GATES)}
_FILES = "pointwise/functions.cl", "recurrent/cells.cl", "recurrent/product.cl", "recurrent/steps.cl"
_MOST_STEPS = 256  # of one launch, which must not look like a hang to a display's watchdog
_CELL_ACCESSES = 4  # loads and stores for each gate, with those of the states
_GROUP_BYTES = 1024  # over the size of a real: the largest group whose sums take half of local memory

# What the parts of a step cost, in multiply-adds of one core.
_LAUNCH_COST = 600_000
_WEIGHT_COST = 4  # fetching one, for all the samples of a task


class Activations(NamedTuple):
    """What the steps leave for their derivative. Each is (directions, steps, batch, ...)."""

    gates: Tensor  # activated
    h_prev: Tensor | None  # h before each step
    extra: Tensor | None  # see cells.cl


def mark_active(lengths: Tensor, steps: int, dtype: DType) -> Tensor:
    """(steps, batch, 1) bool, from int64 lengths. `dtype` only picks a program that is built anyway."""
    active = lengths._new((steps, lengths.size, 1), BOOL)
    launch = _marking(lengths.driver.runtime.target, dtype, steps, lengths.size)
    launch(lengths, active, FAULTS, writes=(active,))
    return active


@planned
def _marking(target: Target, dtype: DType, steps: int, batch: int) -> Launch:
    kernel = _kernel(target, dtype, "mark_active")
    marking = pack(kernel, "Marking", steps=steps, count=steps * batch, batch=batch)
    return Launch(kernel, ceil_div(steps * batch, kernel.group_size), marking)


def run_steps(
    mode: str,
    gates: Tensor,
    h: Tensor,
    c: Tensor | None,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor | None],
    active: Tensor | None,
    save: bool = False,
    save_h: bool = False,
) -> tuple[Tensor, Activations]:
    """The layer's output. The states move on in place, and `c` has the dtype of the arithmetic.

    The Activations are valid with `save`, and `gates` is then among them.
    """
    directions, steps, batch, width = gates.shape
    sizes = _Sizes(directions, steps, batch, h.shape[-1])
    stepping = _stepping(gates.driver.runtime.target, gates.dtype, "steps_forward", mode, sizes, steps)
    y, spare, shape = h._new((steps, batch, directions * sizes.hidden)), h._new(), tuple(sizes)
    h_prev = h._new(shape) if save_h or (save and mode == "gru") else None
    saved = Activations(gates, h_prev, h._new(shape) if save and mode in ("gru", "lstm") else None)
    panels = _pack_panels(weights, biases, transposed=True) if stepping.multiplies else None
    products = None if stepping.multiplies else h._new((directions, batch, width))
    arguments = panels, products, active, *saved, y, h, spare, c, np.int32(save)
    writes = (y, h, gates) if c is None else (y, h, gates, c)
    for first in range(0, steps, stepping.steps):
        if products is not None:
            for index, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
                state = part(spare if first % 2 else h, index)
                matmul(state, weight, transpose_b=True, bias=bias, out=part(products, index))
        stepping.launch(*arguments, np.int32(first), writes=writes)
    if steps % 2:
        assign(h, spare)
    return y, saved


def run_steps_backward(
    mode: str,
    dy: Tensor,
    saved: Activations,
    dh: Tensor,
    dc: Tensor | None,
    weights: Sequence[Tensor],
    active: Tensor | None,
    to_start: bool = True,
) -> tuple[Tensor, Tensor]:
    """The gradients of the input's projection and of h's.

    `dh` and `dc`, in the dtype of the arithmetic, move back in place. `dh` arrives only with `to_start`.
    """
    directions, steps, batch, _ = saved.gates.shape
    sizes = _Sizes(directions, steps, batch, dh.shape[-1])
    end = steps + to_start
    stepping = _stepping(dy.driver.runtime.target, dy.dtype, "steps_backward", mode, sizes, end)
    dinputs = saved.gates._new()
    drecurrent = dinputs._new() if mode == "gru" else dinputs
    panels = _pack_panels(weights, [None] * directions, transposed=False) if stepping.multiplies else None
    products = None if stepping.multiplies else dy._new(dh.shape)
    arguments = panels, products, active, *saved, dy, dinputs, drecurrent, dh, dc
    writes = (dh,) if dc is None else (dh, dc)
    for first in range(0, end, stepping.steps):
        if products is not None and first > 0:
            for index, weight in enumerate(weights):
                done = part(part(drecurrent, index), first - 1 if index else steps - first)
                matmul(done, weight, out=part(products, index))
        stepping.launch(*arguments, np.int32(first), writes=writes)
    return dinputs, drecurrent


def part(x: Tensor, index: int) -> Tensor:
    """x[index], unrecorded."""
    return x._view(x.shape[1:], index * (x.size // x.shape[0]))


def _pack_panels(weights: Sequence[Tensor], biases: Sequence[Tensor | None], transposed: bool) -> Tensor:
    first, (width, hidden) = weights[0], weights[0].shape
    launch, size = _packing(first.driver.runtime.target, first.dtype, width, hidden, transposed)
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
    definitions |= {f"{mode.upper()}_CELL": number for mode, number in _CELLS.items()}
    definitions["MAX_GATES"] = max(GATES.values())
    return make_kernel(
        target, _FILES, function, dtype, vec_size=tile.vec_size, group=group, label=None, **definitions
    )


@planned
def _packing(target: Target, dtype: DType, width: int, hidden: int, transposed: bool) -> tuple[Launch, int]:
    """Also the elements of one direction's panels."""
    tile, kernel, gates = _tile(target, dtype), _kernel(target, dtype, "pack_panels"), width // hidden
    columns, runs = gates * round_up(hidden, tile.units), ceil_div(hidden, tile.pack_run)
    count = columns // tile.vec_size * runs
    strides = {"unit_stride": hidden if transposed else 1, "k_stride": 1 if transposed else hidden}
    packing = pack(kernel, "Packing", hidden=hidden, count=count, runs=runs, gates=gates, **strides)
    return Launch(kernel, ceil_div(count, kernel.group_size), packing), columns * (hidden + 1)


class _Sizes(NamedTuple):
    directions: int
    steps: int
    batch: int
    hidden: int


def _cut(target: Target, tile: _Tile, sizes: _Sizes, persistent: bool) -> tuple[int, int, int]:
    """The samples and the tiles of a task, and the number of tasks. A CPU takes few, and large ones."""
    tiles = ceil_div(sizes.hidden, tile.units)
    columns = sizes.directions * (1 if persistent else tiles)
    rows = 1 if target.is_gpu else ceil_div(max(sizes.batch, 1), ceil_div(target.compute_units, columns))
    rows = round_up(rows, tile.rows)
    return rows, tiles if persistent else 1, columns * ceil_div(sizes.batch, rows)


def _choose(target: Target, tile: _Tile, sizes: _Sizes, gates: int) -> tuple[bool, bool]:
    """Whether the kernel multiplies, and whether it is persistent: a task has all units of its samples."""
    cores, weights = target.compute_units, gates * sizes.hidden**2
    # One step does not repay packing. On a GPU, a large product repays the launches of the faster core.
    if sizes.steps == 1 or (
        target.is_gpu and sizes.directions * sizes.batch * weights > cores * _LAUNCH_COST
    ):
        return False, False

    def cost(persistent: bool) -> int:
        rows, tiles, tasks = _cut(target, tile, sizes, persistent)
        return ceil_div(tasks, cores) * (rows + _WEIGHT_COST) * tiles * tile.units * gates * sizes.hidden

    return True, cost(persistent=True) <= cost(persistent=False) + _LAUNCH_COST


class _Stepping(NamedTuple):
    launch: Launch
    steps: int  # of one launch
    multiplies: bool  # or else the GEMM core does


@planned
def _stepping(
    target: Target, dtype: DType, function: str, mode: str, sizes: _Sizes, all_steps: int
) -> _Stepping:
    tile, kernel, gates = _tile(target, dtype), _kernel(target, dtype, function), GATES[mode]
    multiplies, persistent = _choose(target, tile, sizes, gates)
    if not multiplies:  # then a cell for each work-item
        tile = tile._replace(rows=max(tile.rows, kernel.group_size // tile.units))
    task_rows, task_tiles, tasks = _cut(target, tile, sizes, persistent)
    tiles, columns = ceil_div(sizes.hidden, tile.units), task_tiles * tile.units * gates
    weights = columns * sizes.hidden * multiplies
    loads = weights * ceil_div(task_rows, tile.rows) + _CELL_ACCESSES * task_rows * columns
    work = work_of(task_rows * weights, loads, compute_dtype(dtype))  # of a task in one step
    steps = max(1, min(_MOST_STEPS, most_group_work(target) // max(work, 1))) if persistent else 1
    layer = pack(
        *(kernel, "Layer", sizes),
        cell=_CELLS[mode],
        gates=gates,
        tiles=tiles,
        tile_rows=tile.rows,
        task_rows=task_rows,
        task_tiles=task_tiles,
        launch_steps=steps,
        all_steps=all_steps,
        row_tasks=ceil_div(sizes.batch, task_rows),
        tile_tasks=tiles // task_tiles,
        k_splits=kernel.group_size // (tile.units // 4) // gates,
    )
    return _Stepping(Launch(kernel, tasks, layer, work * min(steps, sizes.steps + 1)), steps, multiplies)
