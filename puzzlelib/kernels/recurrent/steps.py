"""The launcher of steps.cl: all time steps of some chains, given the projection of their input.

A chain is one direction of one layer. Those that run together are the directions of a layer, or a wavefront
of layers with one direction, in which step t of a layer and step t − 1 of the next share a launch.
"""

import math
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ...errors import ArgumentError
from ...opencl import BOOL, INT32, DType, Kernel, Target, Tensor, compute_dtype
from ...opencl.faults import FAULTS
from ...opencl.watchdog import most_group_work, work_of
from ..gemm.matmul import matmul
from ..launch import Launch, ceil_div, group_size, make_kernel, pack, planned, round_up, vec_size_for
from ..launch.grids import evenly
from ..launch.matrix import Matrix, matrix_for
from ..launch.primitive import pack_number
from ..launch.workspaces import wavefront_bytes
from ..pointwise.elementwise import assign

T = TypeVar("T")
States: TypeAlias = tuple[Tensor | None, Tensor | None]  # h and c, or their gradients. None is zero

GATES = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}

_CELLS = {mode: number for number, mode in enumerate(GATES)}
_FILES = "pointwise/functions.cl", "recurrent/cells.cl", "recurrent/panels.cl", "recurrent/product.cl"
_NARROW_K = 32  # panels of 16-bit weights have a multiple: that of two matrix instructions
_MOST_STEPS = 256  # of one launch, which must not look like a hang to a display's watchdog
_CELL_ACCESSES = 4  # loads and stores for each gate, with those of the states
_GROUP_BYTES = 1024  # over the size of a real: the largest group whose sums take half of local memory
_PACKED_AT_ONCE = 4  # the matrices among the arguments of pack_panels
_LAUNCH_BYTES = 128 << 10  # what each core of a GPU can fetch from memory in the time of a launch

# What the parts of a step cost, in multiply-adds of one core.
_LAUNCH_COST = 600_000
_WEIGHT_COST = 4  # fetching one, for all the samples of a task
_MMA_SPEEDUP, _DOT2_SPEEDUP = 4, 2  # the first is bound by fetching the weights
_TILE_WAIT = 100_000  # on a GPU, for memory and for a tile's two barriers


class Weights(NamedTuple, Generic[T]):
    """Something for each weight, by chain."""

    weight_ih: Sequence[T]
    weight_hh: Sequence[T]
    bias_ih: Sequence[T]
    bias_hh: Sequence[T]


class Activations(NamedTuple):
    """What the steps leave for their derivative. Each is (chains, steps, batch, ...)."""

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


@planned
def layers_at_once(
    target: Target, dtype: DType, mode: str, layers: int, directions: int, steps: int, batch: int, hidden: int
) -> int:
    """More than one are a wavefront. It pays where a step is a launch whose product costs less than that.

    A second product then replaces a launch. The GEMM core would do it faster, and would fetch its weights
    once and not at each step. With two directions, a layer's first step needs the last of the layer below.
    """
    sizes, gates = _Sizes(1, directions, steps, batch, hidden), GATES[mode]
    if not target.is_gpu or directions > 1 or _k_splits(target, dtype, 2 * gates) == 0:
        return 1
    tile = _tile(target, dtype)
    multiplies, persistent = _choose(target, tile, sizes, gates)
    panel_bytes = gates * hidden * tile.weight_rows(hidden) * compute_dtype(dtype).itemsize
    if persistent or not multiplies or panel_bytes > target.compute_units * _LAUNCH_BYTES:
        return 1
    room = min(wavefront_bytes(target), (2**31 - 1) * dtype.itemsize)
    of_layer = max(steps * batch * gates * hidden * dtype.itemsize, 2 * panel_bytes)  # in either buffer
    return evenly(layers, max(1, room // of_layer))


def run_steps(
    mode: str,
    gates: Tensor,
    weights: Weights[Any],
    initial: States,
    final: tuple[Tensor, Tensor | None],
    active: Tensor | None,
    *,
    layers: int = 1,
    dropped: Tensor | None = None,
    save: bool = False,
    save_h: bool = False,
) -> tuple[Tensor, Tensor | None, Activations]:
    """The top layer's output, and those of the others times `dropped`, as (layers − 1, steps, batch, hidden).

    `gates` starts with the projection of the lowest layer's input. With `save` it has room for all chains,
    and the Activations are valid. `final` is written, and its c has the dtype of the arithmetic.
    """
    (h0, c0), (h, c), (_, steps, batch, width) = initial, final, gates.shape
    if steps == 0:
        raise ArgumentError("without a step there are no final states")
    chains, _, hidden = h.shape
    sizes, shape = _Sizes(layers, chains // layers, steps, batch, hidden), (chains, steps, batch, hidden)
    stepping = _stepping(gates.driver.runtime.target, gates.dtype, "steps_forward", mode, sizes, steps)
    y, spare = h._new((steps, batch, sizes.directions * hidden)), h._new()
    between = h._new((layers - 1, steps, batch, hidden)) if layers > 1 else None
    h_prev = h._new(shape) if save_h or (save and mode == "gru") else None
    saved = Activations(gates, h_prev, h._new(shape) if save and mode in ("gru", "lstm") else None)
    panels = _pack_panels(weights, layers, forward=True) if stepping.multiplies else None
    products = None if stepping.multiplies else h._new((chains, batch, width))
    if products is not None and h0 is None:
        h0 = spare if steps % 2 else h  # which the first step does not write
        assign(h0, 0)
    arguments = panels, products, active, dropped, *saved, between, y, h0, c0, h, c, spare, np.int32(save)
    writes = _present(y, between, h, c, spare, *saved)
    for first in stepping.firsts(steps + layers - 1):
        if products is not None and h0 is not None:
            state = h0 if first == 0 else spare if (steps - first) % 2 else h
            for index, (weight, bias) in enumerate(zip(weights.weight_hh, weights.bias_hh, strict=True)):
                matmul(part(state, index), weight, transpose_b=True, bias=bias, out=part(products, index))
        stepping.launch(*arguments, pack_number(first, INT32), writes=writes)
    return y, between, saved


def run_steps_backward(
    mode: str,
    dy: Tensor,
    saved: Activations,
    weights: Weights[Any],
    final: States,
    initial: tuple[Tensor, Tensor | None],
    active: Tensor | None,
    *,
    layers: int = 1,
    dropped: Tensor | None = None,
    to_start: bool = True,
) -> tuple[Tensor, Tensor]:
    """The gradients of the input's projection and of h's, given those of y and of the `final` states.

    Those of the `initial` states are written, in the dtype of the arithmetic. h's is valid with `to_start`.
    """
    (dh, dc), (chains, steps, batch, _) = initial, saved.gates.shape
    sizes, end = _Sizes(layers, chains // layers, steps, batch, dh.shape[-1]), steps + to_start
    stepping = _stepping(dy.driver.runtime.target, dy.dtype, "steps_backward", mode, sizes, end)
    dinputs = saved.gates._new()
    drecurrent = dinputs._new() if mode == "gru" else dinputs
    panels = _pack_panels(weights, layers, forward=False) if stepping.multiplies else None
    products = None if stepping.multiplies else dy._new(dh.shape)
    arguments = panels, products, active, dropped, *saved, dy, *final, dh, dc, dinputs, drecurrent
    writes = _present(dh, dc, dinputs, drecurrent)
    for first in stepping.firsts(end + layers - 1):
        if products is not None and first > 0:
            for index, weight in enumerate(weights.weight_hh):
                done = part(part(drecurrent, index), first - 1 if index else steps - first)
                matmul(done, weight, out=part(products, index))
        stepping.launch(*arguments, pack_number(first, INT32), writes=writes)
    return dinputs, drecurrent


def part(x: Tensor, index: int) -> Tensor:
    """x[index], unrecorded."""
    return x._view(x.shape[1:], index * math.prod(x.shape[1:]))


def parts(x: Tensor, first: int, end: int) -> Tensor:
    """x[first:end], unrecorded."""
    return x._view((end - first, *x.shape[1:]), first * math.prod(x.shape[1:]))


def _present(*tensors: Tensor | None) -> tuple[Tensor, ...]:
    return tuple(each for each in tensors if each is not None)


def _pack_panels(weights: Weights[Any], layers: int, forward: bool) -> Tensor:
    matrices = [*weights.weight_hh, *weights.weight_ih[1:layers]]
    biases = [*weights.bias_hh, *weights.bias_ih[1:layers]] if forward else [None] * len(matrices)
    like, (width, hidden) = matrices[0], matrices[0].shape
    target = like.driver.runtime.target
    tile = _tile(target, like.dtype)
    size = width // hidden * round_up(hidden, tile.units) * (tile.weight_rows(hidden) + 1)
    panels: Tensor = like._new((len(matrices), size), compute_dtype(like.dtype))
    for first in range(0, len(matrices), _PACKED_AT_ONCE):
        end = min(first + _PACKED_AT_ONCE, len(matrices))
        sources = [each for index in range(first, end) for each in (matrices[index], biases[index])]
        sources += [None] * (2 * _PACKED_AT_ONCE - len(sources))
        launch = _packing(target, like.dtype, end - first, width, hidden, forward)
        launch(*sources, parts(panels, first, end), writes=(panels,))
    return panels


class _Tile(NamedTuple):
    rows: int
    units: int
    vec_size: int
    pack_run: int
    matrix: Matrix | None = None  # with one, the weights stay 16 bits wide

    def packed_k(self, hidden: int) -> int:
        return round_up(hidden, _NARROW_K) if self.matrix else hidden

    def weight_rows(self, hidden: int) -> int:
        """The reals of a panel for each unit, without its bias."""
        return self.packed_k(hidden) // (2 if self.matrix else 1)

    @property
    def speedup(self) -> int:
        return 1 if self.matrix is None else _MMA_SPEEDUP if self.matrix.is_mma else _DOT2_SPEEDUP


def _group(target: Target, dtype: DType) -> int:
    return min(group_size(target), _GROUP_BYTES // compute_dtype(dtype).itemsize)


def _tile(target: Target, dtype: DType) -> _Tile:
    if target.is_gpu:
        matrix, units = matrix_for(target, dtype), 16
        rows = min(16 if matrix and matrix.is_mma else 4, _group(target, dtype) // units)  # a cell for each
        return _Tile(rows, units, 1, 8 if matrix else 4, matrix)
    vec_size = vec_size_for(target, dtype, on_gpu=1)
    return _Tile(8 if target.vector_bytes == 64 else 4, 2 * vec_size, vec_size, 64)  # half of the registers


@planned
def _kernel(target: Target, dtype: DType, function: str) -> Kernel:
    """All are in one program, whatever the cell and the sizes."""
    tile, group = _tile(target, dtype), _group(target, dtype)
    product = ["recurrent/product_items.cl"] * target.is_gpu
    if tile.matrix:
        product = ["recurrent/product_mma.cl"] if tile.matrix.is_mma else ["include/dot2.cl", *product]
    files = *_FILES, *product, "recurrent/steps.cl"
    definitions = {"TILE_ROWS": tile.rows, "TILE_UNITS": tile.units, "PACK_RUN": tile.pack_run}
    definitions |= {f"{mode.upper()}_CELL": number for mode, number in _CELLS.items()}
    definitions |= {"MAX_GATES": max(GATES.values()), "READS_AHEAD": False}
    definitions |= {"NARROW_PANELS": tile.matrix is not None, "NARROW_K": _NARROW_K}
    return make_kernel(
        target, files, function, dtype, vec_size=tile.vec_size, group=group, label=None, **definitions
    )


def _k_splits(target: Target, dtype: DType, tile_parts: int) -> int:
    """On a GPU. A split takes a sub-group with matrix instructions, else a work-item for each four units."""
    tile, group = _tile(target, dtype), _group(target, dtype)
    if tile.matrix and tile.matrix.is_mma:
        return max(1, group // tile.matrix.lanes // tile_parts)
    return group // (tile.units // 4) // tile_parts


@planned
def _packing(
    target: Target, dtype: DType, matrices: int, width: int, hidden: int, transposed: bool
) -> Launch:
    tile, kernel, gates = _tile(target, dtype), _kernel(target, dtype, "pack_panels"), width // hidden
    runs = ceil_div(tile.packed_k(hidden), tile.pack_run)
    digits = {"runs": runs, "gates": gates, "tiles": ceil_div(hidden, tile.units)}
    count = matrices * math.prod(digits.values()) * tile.units // tile.vec_size
    strides = {"unit_stride": hidden if transposed else 1, "k_stride": 1 if transposed else hidden}
    packing = pack(kernel, "Packing", hidden=hidden, count=count, **digits, **strides)
    return Launch(kernel, ceil_div(count, kernel.group_size), packing)


class _Sizes(NamedTuple):
    layers: int
    directions: int
    steps: int
    batch: int
    hidden: int


def _cut(target: Target, tile: _Tile, sizes: _Sizes, persistent: bool) -> tuple[int, int, int]:
    """The samples and the tiles of a task, and the number of tasks. A CPU takes few, and large ones."""
    tiles = ceil_div(sizes.hidden, tile.units)
    columns = sizes.layers * sizes.directions * (1 if persistent else tiles)
    rows = 1 if target.is_gpu else ceil_div(max(sizes.batch, 1), ceil_div(target.compute_units, columns))
    rows = round_up(rows, tile.rows)
    return rows, tiles if persistent else 1, columns * ceil_div(sizes.batch, rows)


def _choose(target: Target, tile: _Tile, sizes: _Sizes, gates: int) -> tuple[bool, bool]:
    """Whether the kernel multiplies, and whether it is persistent: a task has all units of its samples."""
    cores, weights = target.compute_units, gates * sizes.hidden**2
    # One step does not repay packing. On a GPU, a large product repays the launches of the faster core.
    if sizes.steps == 1 or (
        target.is_gpu and sizes.directions * sizes.batch * weights > cores * _LAUNCH_COST * tile.speedup
    ):
        return False, False
    resident = target.family.resident_items // 256  # groups of a core, which wait at the same time

    def cost(persistent: bool) -> int:
        rows, tiles, tasks = _cut(target, tile, sizes, persistent)
        of_tile = (rows + _WEIGHT_COST) * tile.units * gates * sizes.hidden // tile.speedup
        waits = ceil_div(tasks, cores * resident) * _TILE_WAIT if target.is_gpu else 0
        return tiles * (ceil_div(tasks, cores) * of_tile + waits)

    return True, cost(persistent=True) <= cost(persistent=False) + _LAUNCH_COST


class _Stepping(NamedTuple):
    launch: Launch
    steps: int  # of one launch
    multiplies: bool  # or else the GEMM core does

    def firsts(self, steps: int) -> list[int]:
        """Of each launch. A replay serves for any number of steps that takes as many."""
        return [index * self.steps for index in range(ceil_div(steps, self.steps))]


@planned
def _stepping(
    target: Target, dtype: DType, function: str, mode: str, sizes: _Sizes, all_steps: int
) -> _Stepping:
    tile, kernel, gates = _tile(target, dtype), _kernel(target, dtype, function), GATES[mode]
    multiplies, persistent = (True, False) if sizes.layers > 1 else _choose(target, tile, sizes, gates)
    products = min(sizes.layers, 2)  # of a step
    if not multiplies:  # then a cell for each work-item
        tile = tile._replace(rows=max(tile.rows, kernel.group_size // tile.units))
    task_rows, task_tiles, tasks = _cut(target, tile, sizes, persistent)
    tiles, columns = ceil_div(sizes.hidden, tile.units), task_tiles * tile.units * gates
    weights = products * columns * sizes.hidden * multiplies
    loads = weights * ceil_div(task_rows, tile.rows) + _CELL_ACCESSES * task_rows * columns
    work = work_of(task_rows * weights, loads, compute_dtype(dtype))  # of a task in one step
    steps = max(1, min(_MOST_STEPS, most_group_work(target) // max(work, 1))) if persistent else 1
    chains = pack(
        *(kernel, "Chains", sizes),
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
        k_splits=_k_splits(target, dtype, products * gates) if target.is_gpu else 1,
    )
    if target.is_gpu and not persistent:
        kernel = kernel._replace(function=function.replace("steps", "step"))
    if tile.matrix and multiplies:
        kernel = kernel._replace(label=tile.matrix.label(function))
    return _Stepping(Launch(kernel, tasks, chains, work * min(steps, sizes.steps + 1)), steps, multiplies)
