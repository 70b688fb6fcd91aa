"""The search: run each candidate, check its answer against NumPy, time it, and keep the winner."""

import math
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..checks.tables import Overrides, overriding
from ..checks.verify import WINOGRAD_SLACK, Mismatch, compare, expected_results, host_arguments
from ..errors import ArgumentError, DeviceError, DTypeError, OutOfMemoryError
from ..kernels.timing import device_seconds
from ..modules import Module
from ..modules.summary import driver_of
from ..opencl import Driver, no_grad, to_device
from ..opencl.tuning import Choice, Tunable
from .calls import Call, problems_of, tunable_calls

_MARGIN = 0.97  # a smaller gain is noise
_SAMPLING_SECONDS = 0.01


@dataclass(frozen=True)
class Result:
    problem: str
    choice: Choice | None  # None if no candidate was right
    default_seconds: float  # of the whole kernel call; infinite if the default was discarded
    seconds: float
    tried: int
    discarded: list[str]  # the reasons
    wrong_answers: int  # among those


@dataclass(frozen=True)
class Report:
    """What `tune` did. Print it."""

    results: list[Result]
    unreached: int  # problems for which the budget left no time
    path: Path

    @property
    def sound(self) -> bool:
        """Whether every default ran and no candidate gave a wrong answer."""
        return all(math.isfinite(each.default_seconds) and not each.wrong_answers for each in self.results)

    def __str__(self) -> str:
        names = [result.problem.partition(" ")[2] for result in self.results]
        width = max(map(len, names), default=0)
        lines = [f"{'problem':<{width}} tried  default ms  tuned ms"] if names else []
        for name, result in zip(names, self.results, strict=True):
            times = f"{result.default_seconds * 1e3:10.3f}  {result.seconds * 1e3:8.3f}"
            lines.append(f"{name:<{width}} {result.tried:5}  {times}")
            lines += [f"    discarded {reason.splitlines()[0]}" for reason in result.discarded]
        if self.unreached:
            lines.append(f"The budget ended before {self.unreached} smaller problems, which are unchanged.")
        stored = sum(result.choice is not None for result in self.results)
        return "\n".join([*lines, f"Stored {stored} choices in {self.path}"])


def tune(net: Module, example_input: Any, *, budget: float = 60.0, progress: bool = True) -> Report:
    """Find and store the fastest algorithm, tile and split for each product and convolution of `net`.

    `example_input` is a batch of the size that will be used, or a tuple for several inputs. A net in
    training mode gets its backward pass tuned too; the net itself is not changed. No candidate is started
    more than `budget` seconds after the net has run once.
    """
    if not isinstance(net, Module):
        raise DTypeError(f"tune takes a Module and then an example input, got a {type(net).__name__}")
    if not budget > 0:
        raise ArgumentError(f"the budget is a number of seconds above 0, got {budget}")
    driver = driver_of(net)
    calls = list(tunable_calls(net, example_input if isinstance(example_input, tuple) else (example_input,)))
    left, results = sum(len(call.problems) for call in calls), []
    deadline = time.monotonic() + budget
    with tqdm(
        total=left, desc="tuning", unit=" problems", leave=False, disable=None if progress else True
    ) as bar:
        for call in calls:
            if time.monotonic() >= deadline:
                break
            trial, problems = _Trial(driver, call), call.problems
            while problems and (now := time.monotonic()) < deadline:
                # Twice an even share: the early problems are the large ones, and build most of the programs.
                result = trial.search(problems[0], until=now + (deadline - now) * min(1, 2 / left))
                results.append(result)
                if result.choice:
                    driver._tuning.store(result.problem, result.choice)
                done = {each.problem for each in results}
                rest = [each for each in problems_of(call, driver, trial.choices) if each.key not in done]
                left, problems = left + len(rest) - len(problems), rest
                bar.total = len(results) + left
                bar.update()
    report = Report(results, left, driver._tuning.path)
    if not report.sound:
        warnings.warn(
            f"kernels failed or gave wrong answers on {driver.name}. The sizes tuned avoid them, "
            "but others may not: run `puzzlelib selftest --json`, and report what it finds",
            stacklevel=2,
        )
    return report


class _Trial:
    """One kernel call on random data, with the answer that it must give."""

    def __init__(self, driver: Driver, call: Call) -> None:
        self._driver, self._check = driver, call.check
        self._host = host_arguments(call.case, call.dtype)
        self._expected = expected_results(call.check, self._host)
        self.choices: dict[str, Choice] = {}  # of this call's problems so far

    def search(self, problem: Tunable, until: float) -> Result:
        """The default and what the table has now are always tried, so a short search loses nothing."""
        default = problem.candidates[0]
        known = self._driver._tuning.get(problem) or default
        times: dict[Choice, float] = {}
        discarded: dict[Choice, Exception] = {}

        def attempt(choice: Choice) -> None:
            try:
                times[choice] = self._measure(problem, choice)
            except (Mismatch, DeviceError, OutOfMemoryError) as error:
                discarded[choice] = error
                times.pop(choice, None)

        for choice in dict.fromkeys([default, known, *problem.candidates]):
            if choice in (default, known) or time.monotonic() < until:
                attempt(choice)
        # The best of many timings is partly luck, so the winner must win again.
        finalists = dict.fromkeys([default, min(times, key=times.__getitem__, default=default)])
        for choice in [choice for choice in finalists if choice in times and len(finalists) > 1]:
            attempt(choice)
        best = min(
            times, key=lambda choice: times[choice] * (_MARGIN if choice == default else 1), default=None
        )
        if best:
            self.choices[problem.key] = best
        return Result(
            problem.key,
            best,
            times.get(default, math.inf),
            times[best] if best else math.inf,
            tried=len(times) + len(discarded),
            discarded=[f"{choice}: {error}" for choice, error in discarded.items()],
            wrong_answers=sum(isinstance(error, Mismatch) for error in discarded.values()),
        )

    def _measure(self, problem: Tunable, choice: Choice) -> float:
        driver = self._driver
        arguments = self._host.map(lambda array: to_device(array, driver=driver), np.ndarray)
        with overriding(driver, Overrides(self.choices | {problem.key: choice})), no_grad():
            # Without NaN in fresh memory, an output left unwritten would hold the last candidate's answer.
            debug, driver._debug = driver._debug, True
            try:
                compare(arguments.into(self._check.run), self._expected, WINOGRAD_SLACK)
            finally:
                driver._debug = debug
            return device_seconds(driver, lambda: arguments.into(self._check.run), _SAMPLING_SECONDS)
