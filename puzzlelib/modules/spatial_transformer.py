"""The affine spatial transformer (Jaderberg, Simonyan, Zisserman and Kavukcuoglu, 2015)."""

from typing import Any

from ..errors import ArgumentError
from ..kernels.launch import expect_tensor
from ..kernels.spatial.windows import Sizes, per_axis
from ..ops.spatial import affine_grid_sample
from .arguments import several
from .module import Module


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
        return affine_grid_sample(x, theta, self.size or x.shape[2:], bool(self.align_corners))

    def extra_repr(self) -> str:
        return f"size={self.size}, align_corners={self.align_corners}"
