"""The search: run each candidate, check its answer against NumPy, time it, and keep the winner."""

import math
import time
import warnings
from typing import Any

import numpy as np
from tqdm import tqdm

from ..checks.tables import Overrides, overriding
from ..checks.verify import WINOGRAD_SLACK, Mismatch, compare, expected_results, host_arguments
from ..dispatch.choice import OURS, optional_session
from ..dispatch.trial import Trial
from ..errors import ArgumentError, DeviceError, DTypeError, OutOfMemoryError
from ..kernels.probes.timing import device_seconds
from ..modules import Module
from ..modules.summary import driver_of
from ..opencl import Driver, no_grad, to_device
from ..opencl.tuning import Choice, Tunable
from .calls import Call, observe, problems_of
from .providers import decide
from .report import Report, Result

_MARGIN = 0.97  # a smaller gain is noise
_SAMPLING_SECONDS = 0.01


def tune(net: Module, example_input: Any, *, budget: float = 60.0, progress: bool = True) -> Report:
    """Find and store the fastest algorithm, tile and split for each product and convolution of `net`.

    `example_input` is a batch of the size that will be used, or a tuple for several inputs. A net in
    training mode gets its backward pass tuned too; the net itself is not changed. No candidate is started
    more than `budget` seconds after the net has run once. Where MIOpen is installed, half of the budget goes
    to comparing it with our kernels.
    """
    if not isinstance(net, Module):
        raise DTypeError(f"tune takes a Module and then an example input, got a {type(net).__name__}")
    if not budget > 0:
        raise ArgumentError(f"the budget is a number of seconds above 0, got {budget}")
    driver = driver_of(net)
    inputs = example_input if isinstance(example_input, tuple) else (example_input,)
    calls, contests = observe(net, inputs, with_contests=optional_session(driver) is not None)
    left, results = sum(len(call.problems) for call in calls), []
    end = time.monotonic() + budget
    deadline = end - budget / 2 if contests else end  # ours first, so that MIOpen meets them at their best
    with tqdm(
        total=left, desc="tuning", unit=" problems", leave=False, disable=None if progress else True
    ) as bar:
        for call in calls:
            if time.monotonic() >= deadline:
                break
            search, problems = _Search(driver, call), call.problems
            while problems and (now := time.monotonic()) < deadline:
                # Twice an even share: the early problems are the large ones, and build most of the programs.
                result = search.run(problems[0], until=now + (deadline - now) * min(1, 2 / left))
                results.append(result)
                if result.choice:
                    driver.runtime.tuning.store(result.problem, result.choice)
                done = {each.problem for each in results}
                rest = [each for each in problems_of(call, driver, search.choices) if each.key not in done]
                left, problems = left + len(rest) - len(problems), rest
                bar.total = len(results) + left
                bar.update()
    decided = _decide(driver, contests, end, progress)
    report = Report(results + decided, left + len(contests) - len(decided), driver.runtime.tuning.path)
    if not report.sound:
        warnings.warn(
            f"kernels failed or gave wrong answers on {driver.name}. The sizes tuned avoid them, "
            "but others may not: run `puzzlelib selftest --json`, and report what it finds",
            stacklevel=2,
        )
    return report


def _decide(driver: Driver, contests: list[Trial], end: float, progress: bool) -> list[Result]:
    results = []
    for contest in tqdm(contests, "MIOpen", leave=False, disable=None if progress and contests else True):
        if time.monotonic() < end:
            results.append(decide(contest, driver))
            driver.runtime.tuning.store(contest.key, results[-1].choice or OURS)
    return results


class _Search:
    """One kernel call on random data, with the answer that it must give."""

    def __init__(self, driver: Driver, call: Call) -> None:
        self._driver, self._check = driver, call.check
        self._host = host_arguments(call.case, call.dtype)
        self._expected = expected_results(call.check, self._host)
        self.choices: dict[str, Choice] = {}  # of this call's problems so far

    def run(self, problem: Tunable, until: float) -> Result:
        """The default and what the table has now are always tried, so a short search loses nothing."""
        default = problem.candidates[0]
        known = self._driver.runtime.tuning.get(problem) or default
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
            debug, driver.runtime.debug = driver.runtime.debug, True
            try:
                compare(arguments.into(self._check.run), self._expected, WINOGRAD_SLACK)
            finally:
                driver.runtime.debug = debug
            return device_seconds(driver, lambda: arguments.into(self._check.run), _SAMPLING_SECONDS)
