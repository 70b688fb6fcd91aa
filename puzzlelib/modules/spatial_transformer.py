"""The affine spatial transformer (Jaderberg, Simonyan, Zisserman and Kavukcuoglu, 2015)."""

from typing import Any

from ..autograd import Context, Function
from ..errors import ArgumentError
from ..kernels.launch import expect_tensor
from ..kernels.spatial.affine import affine_backward_data, affine_backward_theta, affine_sample
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Tensor
from ..opencl.shapes import Shape
from .arguments import several
from .module import Module


class _Sample(Function):
    _half_from = 0

    @staticmethod
    def forward(ctx: Context, x: Tensor, theta: Tensor, size: Shape, aligned: bool) -> Tensor:
        ctx.x, ctx.theta = x if ctx.needs_input_grad[1] else None, theta
        ctx.shape, ctx.aligned = x.shape, aligned
        return affine_sample(x, theta, size, aligned)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad
        return (
            affine_backward_data(dy, ctx.theta, ctx.shape, ctx.aligned) if wanted[0] else None,
            affine_backward_theta(dy, ctx.x, ctx.theta, ctx.aligned) if wanted[1] else None,
        )


class SpatialTf(Module):
    """y at (u, v) is x at theta @ (u, v, 1): bilinear, with zeros outside. Both images span −1 to 1.

    It takes x, (batch, channels, height, width), and theta, (batch, 2, 3). `size` is the result's height and
    width, by default x's. With `align_corners`, ±1 are the centres of the outer pixels, else their far
    edges. With the same setting, whose default there is False, this is PyTorch's grid_sample of affine_grid.
    """

    def __init__(self, size: Sizes | None = None, align_corners: bool = True) -> None:
        self.size = None if size is None else per_axis("size", size, 2)
        self.align_corners = align_corners

    def forward(self, *inputs: Any) -> Any:
        if len(several(inputs)) != 2:
            raise ArgumentError(f"expected two inputs, the images and theta, got {len(several(inputs))}")
        x, theta = several(inputs)
        expect_tensor("the images", x)
        expect_tensor("theta", theta)
        return _Sample.apply(x, theta, self.size or x.shape[2:], bool(self.align_corners))

    def extra_repr(self) -> str:
        return f"size={self.size}, align_corners={self.align_corners}"
