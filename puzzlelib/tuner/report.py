"""What the tuner found."""

import math
from dataclasses import dataclass
from pathlib import Path

from ..opencl.tuning import PROVIDER_ENDING, Choice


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
            is_miopen = result.problem.endswith(PROVIDER_ENDING) and any(result.choice or ())
            lines.append(f"{name:<{width}} {result.tried:5}  {times}{'  MIOpen' * is_miopen}")
            lines += [f"    discarded {reason.splitlines()[0]}" for reason in result.discarded]
        if self.unreached:
            lines.append(f"The budget ended before {self.unreached} smaller problems, which are unchanged.")
        stored = sum(result.choice is not None for result in self.results)
        return "\n".join([*lines, f"Stored {stored} choices in {self.path}"])
