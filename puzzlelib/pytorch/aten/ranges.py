"""Evenly spaced numbers."""

from typing import Any

import torch

from ...errors import ArgumentError
from ...kernels.pointwise.ranges import arange
from ...opencl import BOOL, compute_dtype, is_float
from ..formulas import Formula, where
from ..memory import our_dtype, theirs
from ..registry import on_their_tensors
from ..transfers import copy_

# From the nearer end, so that both are exact.
_SPACED = Formula(
    lambda place, last, half, start, end, step: where(
        place < half, start + step * place, end - step * (last - place)
    )
)


@on_their_tensors("linspace.out")
def linspace(start: Any, end: Any, steps: int, *, out: torch.Tensor) -> Any:
    dtype = our_dtype(out.dtype)
    if steps < 0 or dtype == BOOL or complex in (type(start), type(end)):
        raise ArgumentError("it needs a count of steps, and real numbers")
    if is_float(dtype):
        real = compute_dtype(dtype)
    else:  # what is cut off to an integer must not fall just short of one
        real = our_dtype(torch.float64)
        start, end = (torch.full((), each, dtype=out.dtype, device="cpu").item() for each in (start, end))
    numbers = steps - 1, max(steps // 2, 1), start, end, (end - start) / max(steps - 1, 1)
    values = theirs(_SPACED.launcher(real, dtype)(None, arange(steps), *numbers))
    return copy_(out, values.view(out.shape)) if out.numel() == steps else copy_(out.resize_(steps), values)
