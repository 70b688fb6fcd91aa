"""Distances between all pairs of rows."""

import math
from typing import Any

import torch

from ...errors import DTypeError
from ...kernels.reducing.distance import distance, distance_backward
from ...opencl import Tensor
from ...ops import statistics
from ..arguments import as_dtype, expect_float
from ..formulas import Formula, where
from ..registry import on_their_tensors, operator

aten = torch.ops.aten

_AT_THE_LARGEST = Formula(lambda dy, y, a, b: where(abs(a - b) == y, dy * ((a > b) - (a < b)), 0))


def _pairs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    if expect_float(a).dtype != b.dtype or min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1]:
        raise DTypeError("it takes rows of one length and type")
    return a._view((*a.shape[:-1], 1, a.shape[-1])), b._view((*b.shape[:-2], 1, *b.shape[-2:]))


@operator("_cdist_forward")
def cdist(a: Tensor, b: Tensor, p: float, mode: int | None) -> Tensor:
    if not p >= 0:
        raise RuntimeError("cdist only supports non-negative p values")
    a, b = _pairs(a, b)
    is_power = 0 < p < math.inf
    return as_dtype(
        distance(a, b, p) if is_power else statistics.norm(a - b, p if a.shape[-1] else 0, -1), a.dtype
    )


@operator("_cdist_backward")
def cdist_backward(dy: Tensor, a: Tensor, b: Tensor, p: float, y: Tensor) -> Tensor:
    a, b = _pairs(a, b)
    if not p:
        return a._new((*y.shape[:-1], a.shape[-1])).fill(0)
    if p < math.inf:
        return distance_backward(dy, y, a, b, p).sum(-2)
    return _AT_THE_LARGEST.on(a.dtype, *(each._view((*y.shape, 1)) for each in (dy, y)), a, b).sum(-2)


def _above_the_diagonal(x: torch.Tensor) -> Any:
    return tuple(torch.triu_indices(len(x), len(x), 1, device=x.device))


@on_their_tensors("_pdist_forward")
def pdist(x: torch.Tensor, p: float = 2.0) -> Any:
    return aten._cdist_forward(x, x, p, None)[_above_the_diagonal(x)]


@on_their_tensors("_pdist_backward")
def pdist_backward(dy: torch.Tensor, x: torch.Tensor, p: float, y: torch.Tensor) -> Any:
    places = _above_the_diagonal(x)
    dy, y = (x.new_zeros(len(x), len(x)).index_put_(places, each) for each in (dy, y))
    return aten._cdist_backward(dy + dy.T, x, x, p, y + y.T)
