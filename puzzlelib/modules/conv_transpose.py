"""Transposed convolution layers: a convolution with its forward and backward-data passes exchanged."""

from typing import Any

from .. import dispatch
from ..autograd import Context, Function
from ..errors import ArgumentError
from ..kernels.launch import expect_floats
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Tensor
from ..opencl.shapes import Shape
from .arguments import over_batch
from .conv import ConvBase


class ConvolveTransposed(Function):
    _half_from = 0

    @staticmethod
    def forward(
        ctx: Context, x: Tensor, weight: Tensor, bias: Tensor | None, shape: Shape, *geometry: Any
    ) -> Tensor:
        expect_floats(x=x, weight=weight, bias=bias)
        y = dispatch.conv_backward_data(x, weight, shape, *geometry)
        if bias is not None:
            y += bias._view(bias.shape + (1,) * (y.ndim - 2))
        ctx.geometry = geometry
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            dispatch.conv(dy, weight, None, *ctx.geometry) if wanted[0] else None,
            dispatch.conv_backward_weights(x, dy, weight.shape, *ctx.geometry) if wanted[1] else None,
            dy.sum((0, *range(2, dy.ndim))) if wanted[2] else None,
        )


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
        self.output_padding = per_axis("output_padding", output_padding, self._rank, least=0)
        if any(map(int.__ge__, self.output_padding, self.stride)):
            raise ArgumentError(f"output_padding {output_padding} must be below the stride {stride}")

    def forward(self, x: Tensor) -> Any:
        return over_batch(self._forward_batch, self._rank, x)

    def _forward_batch(self, x: Tensor) -> Any:
        if x.shape[1] != self.in_channels:
            raise ArgumentError(
                f"expected {self.in_channels} input channels, got {x.shape[1]} in shape {x.shape}"
            )
        padding = per_axis("padding", self.padding, self._rank, least=0)  # type: ignore[arg-type]
        axes = zip(
            x.shape[2:],
            self.stride,
            padding,
            self.dilation,
            self.kernel_size,
            self.output_padding,
            strict=True,
        )
        sizes = [
            (n - 1) * step - 2 * pad + spacing * (taps - 1) + extra + 1
            for n, step, pad, spacing, taps, extra in axes
        ]
        if min(*sizes, *x.shape[2:]) < 1:
            raise ArgumentError(f"an input of shape {x.shape} leaves no output inside the padding {padding}")
        shape, geometry = (
            (len(x), self.out_channels, *sizes),
            (self.stride, padding, self.dilation, self.groups),
        )
        return ConvolveTransposed.apply(x, self.weight, self.bias, shape, *geometry)


class ConvTranspose1d(_ConvTranspose):
    """As ConvTranspose2d, for (batch, channels, length)."""

    _rank = 1


class ConvTranspose2d(_ConvTranspose):
    """The gradient of Conv2d with respect to its input, as a layer that enlarges (batch, channels, H, W).

    A size n becomes (n − 1) · stride − 2 · padding + dilation · (kernel_size − 1) + output_padding + 1. The
    weight is (in_channels, out_channels / groups, *kernel_size).
    """

    _rank = 2


class ConvTranspose3d(_ConvTranspose):
    """As ConvTranspose2d, for (batch, channels, depth, height, width)."""

    _rank = 3
