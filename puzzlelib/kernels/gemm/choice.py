"""A product's tile and split-K: the tuning table's, else those of the schedule's cost model."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...opencl import Driver, DType, Target, compute_dtype
from ...opencl.observer import rechecked
from ...opencl.recording import state
from ...opencl.symbols import decided, evaluated, is_symbolic, item, lifted, settled, value_of
from ...opencl.tuning import Choice, Tunable, TuningTable
from ..launch import planned
from ..launch.matrix import name_in_keys
from . import cpu_schedule, few_rows, gpu_schedule
from .product import Product, Sizes
from .tiles import operands_of

PATIENCE = 64  # calls in a row; more than the layers of one shape in a net
_SIZE_BITS = 6  # that the cost model sees of a size, so that sizes which keep changing find its cache


def choose(driver: Driver, dtype: DType, product: Product) -> Choice:
    target, table = driver.runtime.target, driver.runtime.tuning
    if state.interceptors.members and is_symbolic(product):
        tuned = decided(_tuned, table, target, dtype, product) if table.choices else None
        given = tuned or few_rows.symbolic_default(target, dtype, product)
        choice, product = given or _symbolic_default(target, dtype, product), evaluated(product)
    else:
        problem = _tunable(target, dtype, product)
        tuned = _entry(table, problem, product)
        choice = tuned or problem.candidates[0]
    if not target.is_gpu or few_rows.is_choice(choice):
        return choice
    family = product.label, product.family, _operands(target, dtype, product)
    work = product.batch * product.m * product.n * max(product.k, 1)
    return rechecked(_with_family_tile, driver, family, work, choice, tuned)


@planned
def _tunable(target: Target, dtype: DType, product: Product) -> Tunable:
    schedule, operands = gpu_schedule if target.is_gpu else cpu_schedule, _operands(target, dtype, product)
    sizes = f"{product.batch}x{product.m}x{product.n}x{product.k}"
    label = name_in_keys(target, dtype, product.label)
    key = f"{target.schedule} {label} {dtype} {sizes} {product.a.key} {product.b.key}"
    candidates = _candidates(target, operands, *product[:4])
    tiled = Tunable(key, candidates, partial(schedule.is_valid, target, operands))
    return few_rows.added_to(tiled, target, dtype, product)


def _operands(target: Target, dtype: DType, product: Product) -> Any:
    """What the schedule needs to know of them."""
    return operands_of(target, dtype, product.a, product.b) if target.is_gpu else compute_dtype(dtype)


def _tuned(table: TuningTable, target: Target, dtype: DType, product: Product) -> Choice | None:
    return _entry(table, _tunable(target, dtype, product), product)


def _entry(table: TuningTable, problem: Tunable, product: Product) -> Choice | None:
    """Keys leave strides out. So few_rows.cl's entry may be right for another product, and must stay."""
    if few_rows.is_choice(table.choices.get(problem.key, ())):
        is_few = min(product.m, product.n) <= few_rows.MOST_ROWS
        if is_few and not any(map(few_rows.is_choice, problem.candidates)):
            return None
    return table.get(problem)


def _candidates(target: Target, operands: Any, *sizes: int) -> Sequence[Choice]:
    coarse: list[int] = []
    for size in sizes:
        shift = 0 if size >> _SIZE_BITS == 0 else size.bit_length() - _SIZE_BITS
        coarse += (-(-size >> shift) << shift,)
    return _ranked(target, operands, *coarse)


@planned
def _ranked(target: Target, operands: Any, *sizes: int) -> Sequence[Choice]:
    candidates = gpu_schedule.candidates if target.is_gpu else cpu_schedule.candidates
    return candidates(target, operands, Sizes(*sizes))


def _symbolic_default(target: Target, dtype: DType, product: Product) -> Choice:
    """The split-K is each size's own. A GPU's tile is compiled in, and serves until a size has doubled."""
    best = item(lifted(_candidates, target, _operands(target, dtype, product), *product[:4]), 0)
    if not target.is_gpu:
        return item(best, 0), item(best, 1), item(best, 2)
    for size in product[:4]:
        settled(size.bit_length())
    return *value_of(best)[:-1], item(best, -1)


def _with_family_tile(driver: Driver, family: Any, work: int, choice: Choice, tuned: Choice | None) -> Choice:
    # Another tile is another program, so a smaller batch keeps the tile of the larger ones around it, until
    # it has become the rule. Its split-K remains its own, and that alone decides the rounding.
    families = driver.runtime.memo.setdefault("tiles", {})
    largest, kept, smaller_calls = families.get(family, (-1, None, 0))
    if work >= largest or smaller_calls >= PATIENCE:
        families[family] = work, choice[:-1], 0
        return choice
    families[family] = largest, kept, smaller_calls + 1
    if tuned or kept == choice[:-1]:
        return choice
    driver.runtime.memo["borrowed tiles"] = borrowed_tiles(driver) + 1
    return *kept, choice[-1]


def borrowed_tiles(driver: Driver) -> int:
    """How often a product has taken a larger one's tile."""
    return int(driver.runtime.memo.get("borrowed tiles", 0))


def forget_tiles(driver: Driver) -> None:
    """From now on, products take the tile that suits their own size."""
    driver.runtime.memo.pop("tiles", None)
