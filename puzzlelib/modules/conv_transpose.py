"""Transposed convolution layers."""

from typing import Any

from .. import functional as F
from ..functional.convolutions import checked_output_padding
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Tensor
from .conv import ConvBase


class _ConvTranspose(ConvBase):
    _transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
    ) -> None:
        padding = per_axis("padding", padding, self._rank, least=0)
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode
        )
        self.output_padding = checked_output_padding(output_padding, stride, self._rank)

    def forward(self, x: Tensor) -> Any:
        settings = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return self._function(x, self.weight, self.bias, *settings)


class ConvTranspose1d(_ConvTranspose):
    """As ConvTranspose2d, for (batch, channels, length)."""

    _rank = 1
    _function = staticmethod(F.conv_transpose1d)


class ConvTranspose2d(_ConvTranspose):
    """The gradient of Conv2d with respect to its input, as a layer that enlarges (batch, channels, H, W).

    A size n becomes (n − 1) · stride − 2 · padding + dilation · (kernel_size − 1) + output_padding + 1. The
    weight is (in_channels, out_channels / groups, *kernel_size).
    """

    _rank = 2
    _function = staticmethod(F.conv_transpose2d)


class ConvTranspose3d(_ConvTranspose):
    """As ConvTranspose2d, for (batch, channels, depth, height, width)."""

    _rank = 3
    _function = staticmethod(F.conv_transpose3d)
