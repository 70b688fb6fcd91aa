"""Convolution layers."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

from .. import functional as F
from ..errors import ArgumentError
from ..functional.arguments import over_batch
from ..functional.convolutions import check_named_padding, padding_of
from ..kernels.launch import one_of
from ..kernels.movement.pad import MODES
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Tensor
from .arguments import count, unusual
from .module import Module
from .parameter import uniform_parameter


class ConvBase(Module):
    """The arguments and parameters of plain and transposed convolutions."""

    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Any]]
    _transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        self.in_channels = count("in_channels", in_channels)
        self.out_channels = count("out_channels", out_channels)
        self.kernel_size = per_axis("kernel_size", kernel_size, self._rank)
        self.stride = per_axis("stride", stride, self._rank)
        self.padding = (
            padding if isinstance(padding, str) else per_axis("padding", padding, self._rank, least=0)
        )
        self.dilation = per_axis("dilation", dilation, self._rank)
        self.groups = count("groups", groups)
        self.padding_mode, self.output_padding = padding_mode, (0,) * self._rank
        if in_channels % groups or out_channels % groups:
            raise ArgumentError(f"groups={groups} must divide {in_channels} and {out_channels} channels")
        one_of("padding_mode", padding_mode, ("zeros",) if self._transposed else ("zeros", *MODES[1:]))
        if isinstance(padding, str):
            check_named_padding(padding, stride, self._rank)

        filters, channels = (in_channels, out_channels) if self._transposed else (out_channels, in_channels)
        shape = (int(filters), int(channels) // self.groups, *self.kernel_size)
        self.weight = uniform_parameter(shape, fan_in=math.prod(shape[1:]))
        self.bias = uniform_parameter((self.out_channels,), fan_in=math.prod(shape[1:])) if bias else None

    def extra_repr(self) -> str:
        text = (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}"
        )
        zeros = (0,) * self._rank
        text += unusual(self, padding=zeros, dilation=(1,) * self._rank, output_padding=zeros, groups=1)
        return text + (", bias=False" if self.bias is None else "") + unusual(self, padding_mode="zeros")


class _Conv(ConvBase):
    def forward(self, x: Tensor) -> Any:
        if self.padding_mode != "zeros":
            return over_batch(self._pad_and_convolve, self._rank, x)
        return self._function(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )

    def _pad_and_convolve(self, x: Tensor) -> Any:
        x = F.pad(x, [width for pair in reversed(self._padding()) for width in pair], self.padding_mode)
        return self._function(x, self.weight, self.bias, self.stride, 0, self.dilation, self.groups)

    def _padding(self) -> Any:
        return padding_of(self.padding, self._rank, self.weight, self.stride, self.dilation)


class Conv1d(_Conv):
    """As Conv2d, for (batch, channels, length)."""

    _rank = 1
    _function = staticmethod(F.conv1d)


class Conv2d(_Conv):
    """y[n, o] = bias[o] + Σ over the channels c of o's group: weight[o, c] ⋆ x[n, c].

    (batch, in_channels, height, width) → (batch, out_channels, height', width'). The weight is
    (out_channels, in_channels / groups, *kernel_size).
    """

    _rank = 2
    _function = staticmethod(F.conv2d)


class Conv3d(_Conv):
    """As Conv2d, for (batch, channels, depth, height, width)."""

    _rank = 3
    _function = staticmethod(F.conv3d)
