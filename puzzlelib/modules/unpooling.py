"""Max unpooling layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ..errors import ArgumentError
from ..kernels.launch import expect_shape, expect_tensor
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Tensor
from ..opencl.shapes import Shape, as_shape
from ..ops.spatial import max_unpool
from .arguments import over_batch
from .module import Module


class _MaxUnpool(Module):
    _rank: ClassVar[int]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        self.kernel_size = per_axis("kernel_size", kernel_size, self._rank)
        self.stride = per_axis("stride", kernel_size if stride is None else stride, self._rank)
        self.padding = per_axis("padding", padding, self._rank, least=0)

    def forward(self, x: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Any:
        expect_tensor("the input", x)
        expect_tensor("indices", indices)
        expect_shape("indices", indices, x.shape)
        return over_batch(
            lambda x: max_unpool(x, indices._view(x.shape), self._sizes(x, output_size)), self._rank, x
        )

    def _sizes(self, x: Tensor, output_size: Sequence[int] | None) -> Shape:
        window = zip(x.shape[2:], self.kernel_size, self.stride, self.padding, strict=True)
        usual = tuple((size - 1) * stride + taps - 2 * padding for size, taps, stride, padding in window)
        if output_size is None:
            return usual
        sizes = as_shape(output_size)[-self._rank :]
        if not 0 <= len(output_size) - self._rank <= 2 or any(
            abs(size - own) >= stride for size, own, stride in zip(sizes, usual, self.stride, strict=True)
        ):
            raise ArgumentError(
                f"output_size must be within strides {self.stride} of {usual}, got {output_size}"
            )
        return sizes

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class MaxUnpool2d(_MaxUnpool):
    """Puts x back at the `indices` of MaxPool2d(..., return_indices=True), among zeros.

    `output_size` is the pool's input shape, which is needed if its windows did not end at the edge.
    """

    _rank = 2


class MaxUnpool1d(_MaxUnpool):
    """As MaxUnpool2d, for (batch, channels, length)."""

    _rank = 1


class MaxUnpool3d(_MaxUnpool):
    """As MaxUnpool2d, for (batch, channels, depth, height, width)."""

    _rank = 3
