"""Winograd's convolution, for 3×3 windows at stride 1. transforms.cl explains it."""

from types import ModuleType

from ....opencl import FLOAT32, DType, Target, Tensor, compute_dtype
from ...gemm.epilogue import Epilogue
from ..problem import Pass, Problem
from . import cpu, gpu
from .geometry import POINTS, geometry_of

_MOST_WEIGHTS = 2**30 // POINTS  # pairs of a channel and a filter


def applies(p: Problem, dtype: DType, which: Pass) -> bool:
    """Not in float64, which is chosen for its digits."""
    windows = [(axis.taps, axis.stride, axis.dilation) for axis in p.axes]
    fits = p.groups == 1 and 0 < p.channels * p.filters <= _MOST_WEIGHTS
    return fits and windows == [(3, 1, 1)] * 2 and compute_dtype(dtype) == FLOAT32


def cost(target: Target, p: Problem, dtype: DType, which: Pass) -> float:
    return float(_schedule(target).cost(target, geometry_of(p, which == "conv_backward_data")))


def forward(p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    _schedule(x.driver.runtime.target).correlate(geometry_of(p), x, weight, y, epilogue, flipped=False)


def backward_data(p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None:
    schedule = _schedule(dy.driver.runtime.target)
    schedule.correlate(geometry_of(p, True), dy, weight, dx, Epilogue(), flipped=True)


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    _schedule(x.driver.runtime.target).backward_weights(geometry_of(p), dy, x, dweight)


def _schedule(target: Target) -> ModuleType:
    return gpu if target.is_gpu else cpu
