"""Convolutions whose filters see one channel. That is too short a K for a matrix product."""

from types import ModuleType

from ....opencl import DType, Target, Tensor
from ...gemm.epilogue import Epilogue
from ..problem import Pass, Problem
from . import channels_last, staged, tiled

_MOST_FILTERS = 4  # of one channel; with more, a matrix product has rows enough


def applies(p: Problem, dtype: DType, which: Pass) -> bool:
    return p.channels == 1 and 1 <= p.filters <= _MOST_FILTERS


def cost(target: Target, p: Problem, dtype: DType, which: Pass) -> float:
    """No other algorithm has anything to gain on one channel and so few filters."""
    return 0


def forward(p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    _start(p, x).forward(p, x, weight, y, epilogue)


def backward_data(p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None:
    _start(p, dy).backward_data(p, dy, weight, dx)


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    _start(p, x).backward_weights(p, dy, x, dweight)


def _start(p: Problem, like: Tensor) -> ModuleType:
    """Counts the pass, and gives its launchers."""
    like.driver.runtime.flops += p.flops
    if any(p.channels_last):
        return channels_last
    return staged if staged.suits(like.driver.runtime.target, like.dtype, p) else tiled
