"""Which algorithm runs a pass: the tuning table's, else the cheapest of those that apply."""

from typing import Protocol

from ...opencl import DType, Target, Tensor
from ...opencl.recording import state
from ...opencl.symbols import decided
from ...opencl.tuning import Tunable, TuningTable
from ..gemm.epilogue import Epilogue
from ..launch import planned
from ..launch.matrix import name_in_keys
from . import depthwise, direct, implicit, winograd
from .problem import Pass, Problem


class Algorithm(Protocol):
    def applies(self, p: Problem, dtype: DType, which: Pass) -> bool: ...

    def cost(self, target: Target, p: Problem, dtype: DType, which: Pass) -> float:
        """Its time, in multiply-adds of the whole device."""

    def forward(self, p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None: ...
    def backward_data(self, p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None: ...
    def backward_weights(self, p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None: ...


# Tuning tables name these by their place.
ALGORITHMS: tuple[Algorithm, ...] = implicit, depthwise, winograd, direct
KEY_ENDING = " algorithm"

# Costs are compared at one batch size, or the last batch of an epoch would build other programs.
_USUAL_BATCH = 32


def algorithm_for(p: Problem, which: Pass, like: Tensor) -> Algorithm:
    if any(p.channels_last):  # which no other algorithm knows
        return depthwise if depthwise.applies(p, like.dtype, which) else implicit
    question = like.driver.runtime.tuning, like.driver.runtime.target, like.dtype, p, which
    is_plain = not state.interceptors.members  # which spares an eager call the search for Symbols
    return ALGORITHMS[_choose(*question) if is_plain else decided(_choose, *question)]


def _choose(table: TuningTable, target: Target, dtype: DType, p: Problem, which: Pass) -> int:
    problem = _tunable(target, dtype, p, which)
    tuned = table.get(problem) if len(problem.candidates) > 1 else None
    return (tuned or problem.candidates[0])[0]


@planned
def _tunable(target: Target, dtype: DType, p: Problem, which: Pass) -> Tunable:
    usual = p if p.images == 1 else p._replace(images=_USUAL_BATCH)
    numbers = [number for number, each in enumerate(ALGORITHMS) if each.applies(p, dtype, which)]
    candidates = [
        (n,) for n in sorted(numbers, key=lambda n: ALGORITHMS[n].cost(target, usual, dtype, which))
    ]
    axes = " ".join(f"{a.size}/{a.taps}/{a.stride}/{a.dilation}/{a.before}+{a.after}" for a in p.axes)
    name = name_in_keys(target, dtype, which)
    key = f"{target.schedule} {name} {dtype} {'x'.join(map(str, p[:4]))} {axes}{KEY_ENDING}"
    return Tunable(key, candidates, candidates.__contains__)
