"""Deformable convolution layers."""

from ..errors import ArgumentError
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Tensor
from ..ops.conv import deform_conv
from ..ops.movement.joining import split
from .arguments import count, unusual
from .conv import Conv2d, ConvBase


class _Deformable(ConvBase):
    _rank = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        padding = per_axis("padding", padding, 2, least=0)
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias)

    def _deform(self, x: Tensor, offset: Tensor, mask: Tensor | None) -> Tensor:
        geometry = self.stride, self.padding, self.dilation, self.groups
        return deform_conv(x, offset, mask, self.weight, self.bias, *geometry)


class DeformConv2d(_Deformable):
    """Conv2d whose taps are moved by `offset`, sampled bilinearly, and scaled by `mask`, as in torchvision.

    `offset` is (batch, offset groups · taps · 2, height', width'), with each tap's rows before its columns.
    `mask` has half as many channels. At the border it follows mmcv: a point that is not strictly between −1
    and the image's size gives 0, and has no gradient.
    """

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        return self._deform(input, offset, mask)


class ModulatedDeformConv2dPack(_Deformable):
    """A DeformConv2d that predicts its offsets and masks with `conv_offset`, as in mmcv.

    That starts at zero, so the layer starts as half a Conv2d: a mask is a sigmoid.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        deform_groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias)
        self.deform_groups = count("deform_groups", deform_groups)
        if self.in_channels % self.deform_groups:
            raise ArgumentError(f"deform_groups={deform_groups} must divide the {in_channels} input channels")
        points = self.deform_groups * self.kernel_size[0] * self.kernel_size[1]
        self.conv_offset = Conv2d(in_channels, 3 * points, kernel_size, stride, padding, dilation)
        for parameter in self.conv_offset.weight, self.conv_offset.bias, self.bias:
            if parameter is not None:
                parameter.detach().fill(0)

    def forward(self, x: Tensor) -> Tensor:
        offset, scores = split(self.conv_offset(x), [2 * self.conv_offset.out_channels // 3], axis=1)
        return self._deform(x, offset, scores.sigmoid())

    def extra_repr(self) -> str:
        return super().extra_repr() + unusual(self, deform_groups=1)
