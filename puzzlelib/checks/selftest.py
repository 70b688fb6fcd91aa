"""Running every check record on a device."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ..errors import ArgumentError, PuzzleError
from ..kernels.gemm.tiles import Tile
from ..kernels.launch import matrix_for
from ..kernels.pointwise.random import keeping_streams
from ..miopen.library import Declined
from ..opencl import FLOAT32, Driver, DType
from ..opencl.dtypes import FLOAT16
from ..opencl.target import matrix_of
from . import all_checks
from .first_use import follow_matrix_verdict, offers_matrix, use_shuffles
from .miopen import miopen_checks
from .record import Case, Check
from .tables import overriding
from .tiles import OneTile, edge_cases, tiles_for
from .unchecked import UncheckedDriver
from .verify import Mismatch, dtypes_on, verify


class Outcome(NamedTuple):
    name: str
    dtype: str
    cases: int
    worst_error: float  # as a share of the tolerance, among the cases that passed
    failures: list[str]
    declined: int = 0  # further cases, which MIOpen leaves to our kernels


def open_driver() -> Driver:
    """One that no verdict refuses. It has the fast paths that work, as users' Drivers do."""
    from .cores import check_matrix, check_with_shuffles  # every command imports this module

    driver = UncheckedDriver(debug=True)
    if check_with_shuffles(driver, lambda name: None):
        use_shuffles(driver)
    if offers_matrix(driver):
        follow_matrix_verdict(driver, check_matrix(driver, lambda name: None))
    return driver


def select_checks(names: Sequence[str]) -> list[Check]:
    """With no names, all of them."""
    checks = all_checks()
    if unknown := [name for name in names if name not in checks]:
        raise ArgumentError(f"there is no check named {unknown[0]!r}. The checks are {', '.join(checks)}")
    return [checks[name] for name in names or checks]


def plan(driver: Driver, names: Sequence[str], thorough: bool) -> Iterator[Callable[[], Outcome]]:
    """Each check in its first dtype and, on the GPU schedule, each tile. `thorough` adds the other dtypes.

    Where half has a matrix instruction, what multiplies runs in half too.
    """
    target = driver.runtime.target
    if offers_matrix(driver) and target.matrix == "none" and not names:
        yield partial(_explain_matrix, driver)
    fast: list[DType] = [FLOAT16] if matrix_for(target, FLOAT16) else []
    for check in (each for each in select_checks(names) if target.is_gpu or names or not each.gpu_only):
        for place, dtype in enumerate(dtypes_on(driver, check)):
            if thorough or place == 0 or ((check.flops or check.gpu_only) and dtype in fast):
                yield partial(run_check, driver, check, dtype)
    for dtype in [FLOAT32, *fast] if target.is_gpu and not names else []:
        for tile in tiles_for(target, dtype):
            yield partial(run_tile, driver, tile, dtype)


def plan_miopen(driver: Driver, names: Sequence[str]) -> Iterator[Callable[[], Outcome]]:
    for name, check in miopen_checks().items():
        if name in names or not names:
            yield partial(run_check, driver, dataclasses.replace(check, name=f"miopen {name}"), FLOAT32)


def run_check(driver: Driver, check: Check, dtype: DType) -> Outcome:
    with keeping_streams():
        return _run(driver, check.name, dtype, [(check, case) for case in check.samples])


def _explain_matrix(driver: Driver) -> Outcome:
    """Where `open_driver` has left the device's instructions out, and no other row shows why."""
    from .cores import check_matrix

    detail = check_matrix(driver, lambda name: None).detail or "they failed once, and then passed"
    return Outcome(f"{matrix_of(driver.device)} matrix instructions", str(FLOAT16), 1, 0.0, [detail])


def run_tile(driver: Driver, tile: Tile, dtype: DType) -> Outcome:
    with overriding(driver, OneTile(tile)):
        return _run(driver, f"tile {tile}", dtype, list(edge_cases(tile)))


def _run(driver: Driver, name: str, dtype: DType, cases: list[tuple[Check, Case]]) -> Outcome:
    worst, failures, declined = 0.0, [], 0
    for check, case in cases:
        try:
            # Only aligned operands are fetched in 16 bytes.
            for aligned in (False, True) if check.flops and driver.runtime.target.is_gpu else (False,):
                worst = max(worst, verify(check, case, dtype, driver, aligned=aligned))
        except (Mismatch, PuzzleError) as error:
            if type(error) is Declined:
                declined += 1
            else:
                failures.append(f"{check.name}({case}): {error}")
    return Outcome(name, str(dtype), len(cases) - declined, worst, failures, declined)
