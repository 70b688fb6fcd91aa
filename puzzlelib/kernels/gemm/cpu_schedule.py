"""Blocking for cpu.cl."""

import heapq
from typing import NamedTuple

from ...opencl.dtypes import DType
from ...opencl.target import Target
from ...opencl.tuning import Choice
from ..launch import ceil_div, round_up
from .product import Partition, Product

_STRIP = 3
_CANDIDATES = 24
_TASKS_PER_CORE = 4  # so that a core that the system slows down does not hold up the rest

# What the parts of a task cost, in multiply-adds.
PACKING_COST = 24  # an element of A or B
_PARTIAL_COST = 64  # an element of one split's sums
_TASK_COST = 40_000
_WORKER_COST = 1 << 20  # less does not repay waking a core, or its scratch memory


class Blocking(NamedTuple):
    """A strip of B stays in the first-level cache; the tile's A and sums stay in the second."""

    vec_size: int
    micro_rows: int  # 8 × 3 sums fit the 32 registers of AVX-512, and 4 × 3 the 16 of AVX2
    depth: int = 128
    max_rows: int = 256
    max_columns: int = 384

    def definitions(self, product: Product) -> dict[str, int]:
        # Windows overlap, so their source is in the cache, and strips can be packed just before their use.
        by_strip = product.b.name == "window" and not product.b.depth_fast
        return {
            "MICRO_ROWS": self.micro_rows,
            "BLOCK_DEPTH": self.depth,
            "MAX_TILE_ROWS": self.max_rows,
            "MAX_TILE_COLUMNS": self.max_columns,
            "WINDOW_STEP": product.b.step,
            "COLUMN_STEP": product.destination.strides[0],
            "B_COLUMNS": _STRIP * self.vec_size if by_strip else self.max_columns,
        }

    @property
    def scratch_elements(self) -> int:
        """For one worker: the parts that cpu.cl lists."""
        packed = (self.max_rows + self.max_columns) * (self.depth + self.vec_size)
        return (
            packed
            + _STRIP * (self.depth + 1) * self.vec_size
            + self.max_rows * (self.max_columns + self.vec_size)
        )


def blocking_for(target: Target, real: DType) -> Blocking:
    return Blocking(target.vector_bytes // real.itemsize, 8 if target.vector_bytes == 64 else 4)


def is_valid(target: Target, real: DType, choice: Choice) -> bool:
    """A choice is a Partition's fields."""
    blocking = blocking_for(target, real)
    multiples = blocking.micro_rows, _STRIP * blocking.vec_size, blocking.depth
    limits = zip(choice, multiples, (blocking.max_rows, blocking.max_columns, 2**31 - 1), strict=False)
    return len(choice) == 3 and all(
        0 < size <= most and size % multiple == 0 for size, multiple, most in limits
    )


def workers_for(target: Target, product: Product) -> int:
    """The cores that the product can keep busy, however it is cut. Each takes a whole scratch."""
    rows, columns, depth = product.rows, product.columns, product.depth
    moved = (rows + columns) * depth + rows * columns
    cost = product.batch * (rows * columns * depth + PACKING_COST * moved + _TASK_COST)
    return min(target.compute_units, max(2, cost // _WORKER_COST))


def candidates(target: Target, real: DType, product: Product) -> list[Choice]:
    """Cuts with up to a few tasks for each core, by estimated time."""
    blocking, workers = blocking_for(target, real), workers_for(target, product)
    wanted = _TASKS_PER_CORE * workers
    rows, columns, depth = max(product.rows, 1), max(product.columns, 1), max(product.depth, 1)

    def sizes(extent: int, largest: int, multiple: int) -> list[int]:
        fewest = ceil_div(extent, largest)
        counts = {*range(fewest, fewest + 4), *(fewest << shift for shift in range(wanted.bit_length()))}
        return sorted({round_up(ceil_div(extent, count), multiple) for count in counts}, reverse=True)

    def time(cut: Partition) -> float:
        splits = ceil_div(depth, cut.split_depth)
        tasks = product.batch * ceil_div(rows, cut.tile_rows) * ceil_div(columns, cut.tile_columns) * splits
        area = cut.tile_rows * min(cut.tile_columns, round_up(columns, blocking.vec_size))
        packing = PACKING_COST * (cut.tile_rows + cut.tile_columns)
        task = (
            (area + packing) * min(cut.split_depth, depth) + _PARTIAL_COST * area * (splits > 1) + _TASK_COST
        )
        return task * (ceil_div(tasks, workers) + 0.25)

    cuts = (
        Partition(tile_rows, tile_columns, split_depth)
        for tile_rows in sizes(rows, blocking.max_rows, blocking.micro_rows)
        for tile_columns in sizes(columns, blocking.max_columns, _STRIP * blocking.vec_size)
        for split_depth in sizes(depth, depth, blocking.depth)
    )
    return list(map(tuple, heapq.nsmallest(_CANDIDATES, cuts, key=time)))
