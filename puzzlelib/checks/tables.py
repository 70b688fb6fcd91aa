"""Tuning tables that stand in for a Driver's own, to see or to force the choices of kernels."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..opencl import Driver
from ..opencl.tuning import Choice, Tunable, TuningTable


class Overrides(TuningTable):
    """Holds choices in memory only, and notes the problems that kernels ask about."""

    def __init__(self, choices: dict[str, Choice] | None = None) -> None:
        super().__init__(None)
        self.choices = choices or {}
        self.asked: dict[str, Tunable] = {}

    def get(self, problem: Tunable) -> Choice | None:
        self.asked[problem.key] = problem
        return super().get(problem) or problem.candidates[0]


@contextmanager
def overriding(driver: Driver, table: TuningTable) -> Iterator[None]:
    """What kernels remember of earlier choices is set aside too, and comes back afterwards."""
    before = driver.runtime.tuning, driver.runtime.memo
    driver.runtime.tuning, driver.runtime.memo = table, driver.runtime.memo | {"tiles": {}}
    try:
        yield
    finally:
        driver.runtime.tuning, driver.runtime.memo = before
