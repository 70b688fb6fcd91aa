"""Softmax layers."""

from typing import Any

from .. import functional as F
from ..opencl import Tensor
from ..opencl.shapes import as_integers
from .module import Module


class _AlongAxis(Module):
    def __init__(self, dim: int) -> None:
        (self.dim,) = as_integers([dim], "dim")

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Softmax(_AlongAxis):
    """y = exp(x), scaled to sum to 1 along the axis `dim`."""

    def forward(self, x: Tensor) -> Any:
        return F.softmax(x, self.dim)


class LogSoftmax(_AlongAxis):
    """The logarithm of Softmax, which stays finite where that would round to 0."""

    def forward(self, x: Tensor) -> Any:
        return F.log_softmax(x, self.dim)


class Softmin(_AlongAxis):
    """Softmax of −x."""

    def forward(self, x: Tensor) -> Any:
        return F.softmin(x, self.dim)
