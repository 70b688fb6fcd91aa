"""Resizing lines, images and volumes."""

from typing import Any

from .. import functional as F
from ..functional.resizing import check_interpolation
from ..kernels.spatial.upsample import Scales, as_scales
from ..kernels.spatial.windows import Sizes
from ..opencl import Tensor
from .arguments import count
from .module import Module


class Upsample(Module):
    """Resizes the 1 to 3 spatial axes of (batch, channels, *sizes), to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", or by the number of axes "linear", "bilinear",
    "bicubic" or "trilinear". With `align_corners`, the centres of the corner pixels of both coincide.
    With `recompute_scale_factor`, the factor only decides the size, and positions follow from the sizes.
    """

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Scales | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        check_interpolation(size, scale_factor, mode, align_corners, recompute_scale_factor)
        self.size, self.scale_factor = size, None if scale_factor is None else as_scales(scale_factor)
        self.mode, self.align_corners = mode, align_corners
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, x: Tensor) -> Any:
        settings = self.mode, self.align_corners, self.recompute_scale_factor
        return F.interpolate(x, self.size, self.scale_factor, *settings)

    def extra_repr(self) -> str:
        target = f"size={self.size!r}" if self.scale_factor is None else f"scale_factor={self.scale_factor!r}"
        return f"{target}, mode={self.mode!r}"


class PixelShuffle(Module):
    """(..., channels · r², height, width) → (..., channels, height · r, width · r), for the factor r."""

    def __init__(self, upscale_factor: int) -> None:
        self.upscale_factor = count("upscale_factor", upscale_factor)

    def forward(self, x: Tensor) -> Any:
        return F.pixel_shuffle(x, self.upscale_factor)

    def extra_repr(self) -> str:
        return f"upscale_factor={self.upscale_factor}"


class PixelUnshuffle(Module):
    """The inverse of PixelShuffle."""

    def __init__(self, downscale_factor: int) -> None:
        self.downscale_factor = count("downscale_factor", downscale_factor)

    def forward(self, x: Tensor) -> Any:
        return F.pixel_unshuffle(x, self.downscale_factor)

    def extra_repr(self) -> str:
        return f"downscale_factor={self.downscale_factor}"
