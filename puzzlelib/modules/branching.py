"""Layers that split a net into branches and join them again, for Sequential, Parallel and Graph.

Those that take several Tensors take them as separate arguments or as one tuple.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from ..kernels.movement.joining import listed
from ..opencl import Tensor
from ..opencl.shapes import as_shape
from ..ops.movement.joining import cat, depth_concat, split_with_sizes
from .arguments import count, several
from .module import Module


class Replicate(Module):
    """A tuple of `times` times its input."""

    def __init__(self, times: int) -> None:
        self.times = count("times", times)

    def forward(self, x: Any) -> tuple[Any, ...]:
        return (x,) * self.times

    def extra_repr(self) -> str:
        return f"times={self.times}"


class Split(Module):
    """A tuple of the parts of its input along `axis`, whose sizes are `sections`."""

    def __init__(self, axis: int, sections: Sequence[int]) -> None:
        self.axis, self.sections = axis, as_shape(sections)

    def forward(self, x: Tensor) -> Any:
        return split_with_sizes.apply(x, self.sections, self.axis)

    def extra_repr(self) -> str:
        return f"axis={self.axis}, sections={self.sections}"


class Add(Module):
    """The sum of several Tensors."""

    def forward(self, *inputs: Any) -> Any:
        return functools.reduce(operator.add, listed(several(inputs)))


class Mul(Module):
    """The element-wise product of several Tensors."""

    def forward(self, *inputs: Any) -> Any:
        return functools.reduce(operator.mul, listed(several(inputs)))


class Concat(Module):
    """Joins several Tensors along `axis`."""

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def forward(self, *inputs: Any) -> Tensor:
        return cat(several(inputs), self.axis)

    def extra_repr(self) -> str:
        return f"axis={self.axis}"


class DepthConcat(Module):
    """Joins several (batch, channels, ...) Tensors along the channels. Smaller maps are centred in zeros."""

    def forward(self, *inputs: Any) -> Any:
        return depth_concat(*listed(several(inputs)))
