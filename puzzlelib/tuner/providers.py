"""Our kernels against MIOpen, call by call."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from ..dispatch.choice import OURS
from ..dispatch.trial import Trial
from ..kernels.probes.timing import wall_seconds
from ..miopen.session import session_of
from ..opencl import Driver
from .report import Result

_MARGIN = 0.8  # in a compiled step, MIOpen also costs the fusion with its neighbours
_SAMPLING_SECONDS = 0.05


def decide(trial: Trial, driver: Driver) -> Result:
    """By the host's clock, which counts MIOpen's copies and waits."""
    fault = trial.fault(driver)
    providers = [trial.ours] if fault else [trial.ours, trial.miopen]
    ours, *theirs = _interleaved(driver, [trial.prepared(each, driver) for each in providers])
    if theirs and theirs[0] < _MARGIN * ours:
        return Result(trial.key, session_of(driver).identity, ours, theirs[0], 2, [], 0)
    return Result(trial.key, OURS, ours, ours, 2, [f"MIOpen: {fault}"] if fault else [], 0)


def _interleaved(driver: Driver, calls: list[Callable[[], Any]]) -> list[float]:
    rounds: list[list[float]] = []
    start = time.perf_counter()
    while len(rounds) < 5 or time.perf_counter() - start < _SAMPLING_SECONDS:
        rounds.append([wall_seconds(driver, call) for call in calls])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
