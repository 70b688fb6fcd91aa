"""Max unpooling layers."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from .. import functional as F
from ..functional.pooling import unpooling_window
from ..kernels.spatial.windows import Sizes
from ..opencl import Tensor
from .module import Module


class _MaxUnpool(Module):
    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Any]]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        window = unpooling_window(kernel_size, stride, padding, self._rank)
        self.kernel_size, self.stride, self.padding = window

    def forward(self, x: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Any:
        return self._function(x, indices, self.kernel_size, self.stride, self.padding, output_size)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class MaxUnpool2d(_MaxUnpool):
    """Puts x back at the `indices` of MaxPool2d(..., return_indices=True), among zeros.

    `output_size` is the pool's input shape, which is needed if its windows did not end at the edge.
    """

    _rank = 2
    _function = staticmethod(F.max_unpool2d)


class MaxUnpool1d(_MaxUnpool):
    """As MaxUnpool2d, for (batch, channels, length)."""

    _rank = 1
    _function = staticmethod(F.max_unpool1d)


class MaxUnpool3d(_MaxUnpool):
    """As MaxUnpool2d, for (batch, channels, depth, height, width)."""

    _rank = 3
    _function = staticmethod(F.max_unpool3d)
