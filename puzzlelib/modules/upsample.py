"""Resizing lines, images and volumes."""

from typing import Any

from ..errors import ArgumentError
from ..kernels.launch import expect_tensor
from ..kernels.spatial.upsample import Scales, as_scales, resolve_sizes
from ..kernels.spatial.windows import Sizes
from ..opencl import Tensor
from ..ops.spatial import adaptive_avg_pool, upsample
from .module import Module

_LINEAR_RANKS = {"linear": 1, "bilinear": 2, "trilinear": 3}
_MODES = ("nearest", "nearest-exact", *_LINEAR_RANKS, "area")


class Upsample(Module):
    """Resizes the 1 to 3 spatial axes of (batch, channels, *sizes), to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", or by the number of axes "linear", "bilinear" or
    "trilinear". With `align_corners`, the centres of the corner pixels of input and output coincide.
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
        if (size is None) == (scale_factor is None):
            raise ArgumentError(f"give either size or scale_factor, got {size=} and {scale_factor=}")
        if mode not in _MODES:
            raise ArgumentError(f"mode must be one of {_MODES}, got {mode!r}")
        if align_corners is not None and mode not in _LINEAR_RANKS:
            raise ArgumentError(f"align_corners goes with the modes {tuple(_LINEAR_RANKS)}, not {mode!r}")
        if recompute_scale_factor and size is not None:
            raise ArgumentError(f"recompute_scale_factor needs a scale_factor, got {size=}")
        self.size, self.scale_factor = size, None if scale_factor is None else as_scales(scale_factor)
        self.mode, self.align_corners = mode, align_corners
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, x: Tensor) -> Any:
        expect_tensor("the input", x)
        sizes, factors = resolve_sizes(x.shape, self.size, self.scale_factor)
        if self.mode == "area":
            return adaptive_avg_pool(x, sizes)
        if (rank := _LINEAR_RANKS.get(self.mode, len(sizes))) != len(sizes):
            raise ArgumentError(
                f"mode {self.mode!r} expects (batch, channels) and {rank} spatial axes, got shape {x.shape}"
            )
        target = (sizes, None) if factors is None or self.recompute_scale_factor else (None, factors)
        mode = "linear" if self.mode in _LINEAR_RANKS else self.mode
        return upsample(x, *target, mode, bool(self.align_corners))

    def extra_repr(self) -> str:
        target = f"size={self.size!r}" if self.scale_factor is None else f"scale_factor={self.scale_factor!r}"
        return f"{target}, mode={self.mode!r}"
