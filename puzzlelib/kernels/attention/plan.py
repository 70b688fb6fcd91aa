"""Cutting a pass of attention into tasks, and launching them on either schedule."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from ...errors import DeviceError
from ...opencl.dtypes import DType, compute_dtype
from ...opencl.programs import Kernel
from ...opencl.runtime import Argument
from ...opencl.shapes import contiguous_strides
from ...opencl.target import Target
from ...opencl.tensor import Tensor
from ...opencl.views import View
from ...opencl.watchdog import most_group_work, work_of
from ..cores.workers import ticket
from ..launch import Launch, ceil_div, divisor, make_kernel, pack_in_order, planned, round_up, vec_size_for
from ..pointwise.random import Stream

_CPU_BLOCK = 64
_FEWEST_BLOCKS = 4  # in a split; fewer do not pay for the merge
_SPLIT_BELOW = 2  # tasks for each compute unit
_TURNS_BELOW = {"gpu": 8, "cpu": 4}
_MOST_TURNS = 8  # each is a copy of dquery
_MOST_COPIES = 8  # that the splits of a result take, in rows of the longer of the queries and the keys
_NO_STRIDES = 0, 0, 0, 0


class Sizes(NamedTuple):
    batch: int
    heads: int
    queries: int
    keys: int
    depth: int
    value_depth: int


Operands: TypeAlias = tuple[View, View, View]  # query, key and value, as (batch, heads, rows, columns)


class Settings(NamedTuple):
    """What all passes of one call share."""

    sizes: Sizes
    masks: tuple[Tensor | None, ...]
    causal: bool
    scale: float
    dropout_p: float
    stream: Stream


class Program(NamedTuple):
    kernel: Kernel
    vec_size: int
    block: int
    width: int  # the columns of a result that one task sums


@planned
def _program(target: Target, dtype: DType, depth: int, value_depth: int) -> Program:
    vec_size, widest = vec_size_for(target, dtype, on_gpu=4), max(depth, value_depth)
    if target.is_gpu:
        if target.max_group < 64:
            raise DeviceError(
                f"attention needs groups of 64 work-items on the gpu schedule, got {target.max_group}: "
                "set PUZZLELIB_SCHEDULE=cpu"
            )
        # Doubles would overfill local memory with the larger tile, and the registers with more columns.
        doubles = compute_dtype(dtype).itemsize == 8
        side = 8 if doubles or target.max_group < 256 else 16
        columns = 4 if doubles else next((count for count in (2, 4) if widest <= side * count), 8)
        block, width, group = 4 * side, side * columns, side * side
        definitions = {"WIDTH": width, "IN_FOURS": depth % 4 == value_depth % 4 == 0}
    else:
        block, width, group = _CPU_BLOCK, widest, 1
        definitions = {"WIDTH": 0, "MICRO_ROWS": target.vector_bytes // 8}
    files = ("gemm/bits.cl", "attention/gpu.cl") if target.is_gpu else ("attention/cpu.cl",)
    kernel = make_kernel(
        target,
        ("pointwise/random.cl", "attention/task.cl", *files, "attention/passes.cl"),
        "attention_forward",
        dtype,
        vec_size=vec_size,
        group=group,
        label=None,
        BLOCK=block,
        DISTRIBUTION="dropout",  # random.cl is included for philox, and has a kernel that needs this
        **definitions,
    )
    return Program(kernel, vec_size, block, width)


def as_heads(x: Tensor) -> View:
    """A dense (batch, heads, rows, columns) Tensor as the passes take it."""
    return View(x, x.shape, contiguous_strides(x.shape))


def _even_count(items: int, most: int) -> int:
    """The fewest shares of `items` that are no longer than `most` shares would be."""
    return ceil_div(items, ceil_div(items, most)) if items else 0


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _most_splits(wanted: int, steps: int, backward: bool) -> int:
    """A backward task takes many own blocks, so even one other block repays it.

    Its number of splits then does not grow with the length, and as a power of two it divides most lengths.
    """
    if backward and steps >= 2 * _FEWEST_BLOCKS:
        return min(_power_of_two(wanted), steps)
    return max(1, min(wanted, steps // _FEWEST_BLOCKS))


def _parts_of(result: View, count: int, dtype: DType) -> View:
    """Where tasks write the first part of `result`. The others follow it in memory."""
    if (count, dtype) == (1, result.tensor.dtype):
        return result
    parts = result.tensor._new((count, *result.shape), dtype)
    return View(parts, result.shape, contiguous_strides(result.shape))


def _pair_work(program: Program, sizes: Sizes, real: DType, backward: bool) -> int:
    """Of one own block with one other block, with about 16 multiply-adds for each weight."""
    columns = sizes.depth + (sizes.value_depth + 3 * program.width if backward else program.width)
    moved = columns + program.width * backward  # dquery is both read and written
    return work_of(program.block**2 * (columns + 16), program.block * moved, real)


class Pass:
    """A kernel of passes.cl, for the results y, or dquery, dkey and dvalue.

    With too few blocks to fill the device, several tasks share one, and write parts that are merged.
    """

    def __init__(self, operands: Operands, settings: Settings, results: Sequence[View]) -> None:
        self._operands, self._settings, self._results = operands, settings, results
        self._like, self._backward, sizes = operands[0].tensor, len(results) > 1, settings.sizes
        self._target = target = self._like.driver.runtime.target
        self._program = program = _program(target, self._like.dtype, sizes.depth, sizes.value_depth)

        owns, others = (sizes.keys, sizes.queries) if self._backward else (sizes.queries, sizes.keys)
        slabs = ceil_div(max(result.shape[3] for result in results), program.width)
        uncut, turns = sizes.batch * sizes.heads * slabs, ceil_div(owns, program.block)
        if self._backward:
            wanted = ceil_div(_TURNS_BELOW[target.schedule] * target.compute_units, max(1, uncut))
            turns = _even_count(turns, min(_power_of_two(wanted), _MOST_TURNS))
        steps = max(1, ceil_div(others, program.block))
        wanted = ceil_div(_SPLIT_BELOW * target.compute_units, max(1, uncut * turns))
        affordable = _MOST_COPIES * max(1, others // max(1, owns))
        self.splits = _even_count(steps, min(_most_splits(wanted, steps, self._backward), affordable))
        self._tasks = uncut * turns * self.splits
        self._cut = pack_in_order(
            (owns, others, self._tasks, ceil_div(steps, self.splits) * program.block),
            map(divisor, (slabs, self.splits, turns, sizes.heads)),
        )
        self._walk = ceil_div(owns, program.block), turns, ceil_div(steps, self.splits)
        self._parts = [
            _parts_of(result, self.splits, self._like.dtype) for result in results[self._backward :]
        ]
        if self._backward:
            self._parts.insert(0, _parts_of(results[0], turns, compute_dtype(self._like.dtype)))
            if settings.causal and turns > 1:
                self._parts[0].tensor.fill(0)

    def _stages(self) -> Iterator[tuple[range, int]]:
        """The own blocks of each launch, and the work of one of its tasks.

        A backward task takes a block in each round of turns, and all rounds may be too long for a watchdog.
        """
        blocks, turns, steps = self._walk
        if not self._target.is_gpu or not blocks:
            yield range(blocks), 0
            return
        real = compute_dtype(self._like.dtype)
        work = steps * _pair_work(self._program, self._settings.sizes, real, self._backward)  # of a round
        rounds = max(1, most_group_work(self._target) // work - 1)  # which leaves room for a partial one
        # That one joins the last launch, since each task must have a block.
        firsts = range(0, blocks - turns + 1, rounds * turns)
        for first, end in itertools.pairwise([*firsts, blocks]):
            yield range(first, end), work * ceil_div(end - first, turns)

    def launch(
        self,
        masks: Sequence[View | None],
        statistics: Tensor,
        upstream: tuple[View, Tensor] | None = None,
        mask_gradients: tuple[Tensor | None, ...] = (),
    ) -> None:
        """`upstream` is dy, and dy · y for each query."""
        sizes, _, causal, scale, p, stream = self._settings
        heads = sizes.batch * sizes.heads
        problem = self._cut + pack_in_order(
            (sizes.depth, sizes.value_depth, heads * sizes.queries, heads * sizes.keys, causal),
            (
                stream.seed,
                stream.seed >> 32,
                stream.number,
                stream.number >> 32,
                min(int(p * 2**32), 2**32 - 1),
            ),
            ((view.strides[:3], 0) for view in self._operands),
            (upstream[0].strides[:3], 0) if upstream else _NO_STRIDES,
            ((view.strides[:3], math.prod(view.shape)) for view in (self._parts * 3)[:3]),
            (mask.strides if mask else _NO_STRIDES for mask in masks),
        )
        real, writes = statistics.dtype.type, tuple(view.tensor for view in self._parts)
        groups, workspace = self._workspace()
        kernel = self._kernel("attention_backward" if self._backward else "attention_forward")
        arguments = (
            *(view.tensor if view else None for view in (*self._operands, *masks)),
            *(statistics, real(scale), real(1 / (1 - p) if p < 1 else 0)),
            *((upstream[0].tensor, upstream[1]) if upstream else ()),
            *(*writes, *mask_gradients, *workspace),
        )
        for blocks, work in self._stages():
            Launch(kernel, groups, problem + pack_in_order(blocks.start, blocks.stop), work)(
                *arguments, writes=writes
            )

    def _kernel(self, function: str) -> Kernel:
        return self._program.kernel._replace(function=function, label=function)

    def _workspace(self) -> tuple[int, tuple[Argument, ...]]:
        """The groups to launch, and the arguments that the schedule adds."""
        if self._target.is_gpu:
            return self._tasks, ()
        # The backward pass takes two tiles, and blocks of rows: two held, two summed and two in passing.
        program, workers = self._program, min(self._tasks, self._target.compute_units)
        share = program.block * (2 * program.block + 6 * round_up(program.width, 2 * program.vec_size))
        scratch = self._like._new((workers * share,), compute_dtype(self._like.dtype))
        return workers, (scratch, pack_in_order(share), ticket(self._like.driver))

    def merge(self, part_statistics: Tensor | None = None, statistics: Tensor | None = None) -> None:
        """Bring the parts, if there are any, together in the results."""
        for parts, result in zip(self._parts, self._results, strict=True):
            if parts is result:
                continue
            kernel, (batch, heads, rows, columns) = self._kernel("attention_merge"), result.shape
            all_rows = batch * heads * rows
            slots = ceil_div(columns, self._program.vec_size) if self._target.is_gpu else 1
            digits = map(divisor, (slots, rows, heads))
            merge = pack_in_order(parts.tensor.shape[0], all_rows, columns, digits, result.strides[:3], 0)
            sources = (parts.tensor, None) if parts.tensor.dtype == self._like.dtype else (None, parts.tensor)
            launch = Launch(kernel, ceil_div(all_rows * slots, kernel.group_size), merge)
            launch(*sources, part_statistics, result.tensor, statistics, writes=(result.tensor,))
