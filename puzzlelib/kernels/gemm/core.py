"""Launching a product on either schedule."""

from functools import partial
from typing import NamedTuple

from ...opencl.driver import Driver
from ...opencl.dtypes import DType, compute_dtype
from ...opencl.programs import Kernel
from ...opencl.target import Target
from ...opencl.tensor import Tensor
from ...opencl.tuning import Choice, Tunable
from ..cores.workers import ticket
from ..launch import (
    Launch,
    ceil_div,
    divisor,
    group_size,
    groups_to_fill,
    make_kernel,
    pack_in_order,
    planned,
    round_up,
    vec_size_for,
)
from . import cpu_schedule, gpu_schedule
from .epilogue import Ending, Epilogue
from .gpu_schedule import Tile
from .product import Partition, Product

PATIENCE = 64  # calls in a row; more than the layers of one shape in a net
_PLAIN = Epilogue()


def gemm(
    product: Product,
    a: Tensor,
    b: Tensor,
    out: Tensor,
    epilogue: Epilogue = _PLAIN,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> None:
    """The epilogue gets alpha · product + beta · out as its sum."""
    driver, real = out.driver, compute_dtype(out.dtype)
    features = beta != 0, epilogue.bias is not None, epilogue.ending
    plan = _plan(driver.runtime.target, out.dtype, product, *features, _choose(driver, out.dtype, product))
    driver.runtime.flops += product.flops

    output = epilogue.output(out, plan.parts)
    partials = out._new((plan.partials,), real) if plan.partials else None
    shared = *output.arguments, partials, real.type(alpha), real.type(beta)
    written = output.written if partials is None else (partials,)
    if driver.runtime.target.is_gpu:
        plan.multiply(a, b, *shared, writes=written)
    else:
        scratch = out._new((plan.scratch,), real)
        plan.multiply(a, b, *shared, scratch, ticket(driver), writes=(*written, scratch))
    if partials is not None:
        plan.add_splits(*shared, writes=output.written)
    output.finish()


@planned
def _tunable(target: Target, dtype: DType, product: Product) -> Tunable:
    schedule, real = gpu_schedule if target.is_gpu else cpu_schedule, compute_dtype(dtype)
    sizes = "x".join(map(str, (product.batch, product.rows, product.columns, product.depth)))
    key = f"{target.schedule} {product.label} {dtype} {sizes} {product.a} {product.b}"
    return Tunable(key, schedule.candidates(target, real, product), partial(schedule.is_valid, target, real))


def _choose(driver: Driver, dtype: DType, product: Product) -> Choice:
    problem = _tunable(driver.runtime.target, dtype, product)
    tuned = driver.runtime.tuning.get(problem)
    choice = tuned or problem.candidates[0]
    if not driver.runtime.target.is_gpu:
        return choice
    # Another tile is another program, so a smaller batch keeps the tile of the larger ones around it, until
    # it has become the rule. The splits remain its own, and they alone decide the rounding.
    families = driver.runtime.memo.setdefault("tiles", {})
    family = product.label, product.a.depth_fast, product.b.depth_fast, product.family, dtype
    largest, kept, smaller_calls = families.get(family, (-1, None, 0))
    work = product.batch * product.rows * product.columns * max(product.depth, 1)
    if work >= largest or smaller_calls >= PATIENCE:
        families[family] = work, choice[:-1], 0
        return choice
    families[family] = largest, kept, smaller_calls + 1
    return tuned or (*kept, choice[-1])


def forget_tiles(driver: Driver) -> None:
    """From now on, products take the tile that suits their own size."""
    driver.runtime.memo.pop("tiles", None)


class _Plan(NamedTuple):
    multiply: Launch
    add_splits: Launch
    partials: int  # elements; 0 with one split
    scratch: int
    parts: int  # of tallies


@planned
def _plan(
    target: Target,
    dtype: DType,
    product: Product,
    accumulates: bool,
    has_bias: bool,
    ending: Ending,
    choice: Choice,
) -> _Plan:
    vec_size = vec_size_for(target, dtype, on_gpu=4)
    if target.is_gpu:
        tile = Tile(*choice[:-1])
        cut, definitions = (
            Partition(tile.rows, tile.columns, choice[-1]),
            tile.definitions(product.a.width, product.b.width),
        )
        group, row_multiple, work = tile.group, 1, tile.work(min(cut.split_depth, product.depth), dtype)
    else:
        blocking = cpu_schedule.blocking_for(target, compute_dtype(dtype))
        cut, definitions = Partition(*choice), blocking.definitions(product)
        group, row_multiple, work = 1, blocking.micro_rows, 0

    a, b = product.a, product.b
    files = [
        "bits" if target.is_gpu else "runs",
        *sorted({a.name, b.name}),
        "core",
        *["one_row"] * (not target.is_gpu and a.name == b.name == "strided"),
        target.schedule,
        "splits",
    ]
    kernel = make_kernel(
        target,
        (*ending.files, *(f"gemm/{name}.cl" for name in files)),
        "gemm",
        dtype,
        vec_size=vec_size,
        READS_AHEAD=False,
        group=group,
        label=ending.label(product.label),
        A_LOADER=a.name,
        B_LOADER=b.name,
        A_DEPTH_FAST=a.depth_fast,
        B_DEPTH_FAST=b.depth_fast,
        SPLITS_GROUP=group_size(target),
        RANK=max(a.rank, b.rank),
        COLUMN_DIGITS=len(product.destination.extents),
        ACCUMULATE=accumulates,
        ROW_BIAS=has_bias and product.destination.bias_by_row,
        COLUMN_BIAS=has_bias and not product.destination.bias_by_row,
        **ending.definitions,
        **definitions,
    )

    row_tiles, column_tiles = (
        ceil_div(product.rows, cut.tile_rows),
        ceil_div(product.columns, cut.tile_columns),
    )
    splits = max(1, ceil_div(product.depth, cut.split_depth))
    tasks = product.batch * row_tiles * column_tiles * splits
    partial_rows, vectors = round_up(product.rows, row_multiple), ceil_div(product.columns, vec_size)
    split_vectors = product.batch * partial_rows * vectors
    parts = column_tiles if splits == 1 else vectors
    shared = product.destination.packed() + pack_in_order(
        (product.rows, product.columns, product.depth, cut, tasks),
        (partial_rows, vectors, split_vectors),
        (product.batch * product.rows, parts * product.batch * product.rows * ending.tallies),
        map(divisor, (row_tiles, column_tiles, splits)),
    )
    groups = tasks if target.is_gpu else min(tasks, cpu_schedule.workers_for(target, product))
    results = product.batch * product.rows * vectors
    slots = _slots_in_group(target, results, splits)
    return _Plan(
        Launch(kernel, groups, a.layout + b.layout + shared, work),
        Launch(
            Kernel(kernel.source, "add_splits", group_size(target), f"{product.label} (splits)"),
            ceil_div(results, slots),
            shared + pack_in_order(divisor(vectors), divisor(product.rows), results, slots.bit_length() - 1),
        ),
        splits * split_vectors * vec_size if splits > 1 else 0,
        0 if target.is_gpu else groups * blocking.scratch_elements,
        parts,
    )


def _slots_in_group(target: Target, results: int, splits: int) -> int:
    """For splits.cl: teams grow until the GPU is full, but four neighbours still read one cache line."""
    slots = group = group_size(target)
    while slots > 4 and results < slots * groups_to_fill(target) and 4 * group // slots < splits:
        slots //= 2
    return slots
