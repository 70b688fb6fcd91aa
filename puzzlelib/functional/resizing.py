"""What changes the size of an image: padding, interpolation, and moving channels into pixels."""

import math
from collections.abc import Sequence

from ..errors import ArgumentError
from ..kernels.launch import expect_tensor
from ..kernels.spatial.upsample import Scales, resolve_sizes
from ..kernels.spatial.windows import Sizes
from ..opencl import Tensor
from ..ops.movement import copies
from ..ops.spatial import adaptive_avg_pool, upsample
from .arguments import count

_SMOOTH_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
_MODES = ("nearest", "nearest-exact", *_SMOOTH_RANKS, "area")
_WIDTHS_AT_ONCE = 6  # of the kernel


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """x with borders. `pad` is (before, after) for the last axis, and then for those before it.

    `mode` is "constant" or, for up to three axes, "reflect", "replicate" or "circular". A negative width
    crops.
    """
    value = 0 if value is None else value
    if mode == "constant" and isinstance(pad, tuple | list) and len(pad) > _WIDTHS_AT_ONCE:
        return _pad_many_axes(input, pad, value)
    return copies.pad(input, pad, mode, value)


def _pad_many_axes(x: Tensor, widths: Sequence[int], value: float) -> Tensor:
    """Once the last three axes have their borders, they count as one."""
    expect_tensor("x", x)
    if len(widths) % 2 or len(widths) > 2 * x.ndim:
        raise ArgumentError(f"padding has a pair for each of the last axes, got {widths} for shape {x.shape}")
    x = copies.pad(x, widths[:_WIDTHS_AT_ONCE], "constant", value)
    merged = x.reshape(*x.shape[:-3], math.prod(x.shape[-3:]))
    y = pad(merged, (0, 0, *widths[_WIDTHS_AT_ONCE:]), "constant", value)
    return y.reshape(*y.shape[:-1], *x.shape[-3:])


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the 1 to 3 spatial axes of (batch, channels, *sizes), to `size` or by `scale_factor`.

    The arguments are those of `modules.Upsample`. `antialias` is refused.
    """
    check_interpolation(size, scale_factor, mode, align_corners, recompute_scale_factor)
    if antialias:
        raise ArgumentError("antialias is not supported: to shrink an image smoothly, use the mode 'area'")
    expect_tensor("the input", input)
    sizes, factors = resolve_sizes(input.shape, size, scale_factor)
    if mode == "area":
        return adaptive_avg_pool(input, sizes)
    if (rank := _SMOOTH_RANKS.get(mode, len(sizes))) != len(sizes):
        raise ArgumentError(
            f"mode {mode!r} expects (batch, channels) and {rank} spatial axes, got shape {input.shape}"
        )
    target = (sizes, None) if factors is None or recompute_scale_factor else (None, factors)
    kind = "cubic" if mode == "bicubic" else "linear" if mode in _SMOOTH_RANKS else mode
    return upsample(input, *target, kind, bool(align_corners))


def check_interpolation(
    size: Sizes | None,
    scale_factor: Scales | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> None:
    if (size is None) == (scale_factor is None):
        raise ArgumentError(f"give either size or scale_factor, got {size=} and {scale_factor=}")
    if mode not in _MODES:
        raise ArgumentError(f"mode must be one of {_MODES}, got {mode!r}")
    if align_corners is not None and mode not in _SMOOTH_RANKS:
        raise ArgumentError(f"align_corners goes with the modes {tuple(_SMOOTH_RANKS)}, not {mode!r}")
    if recompute_scale_factor and size is not None:
        raise ArgumentError(f"recompute_scale_factor needs a scale_factor, got {size=}")


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """(..., channels · r², height, width) → (..., channels, height · r, width · r), for the factor r."""
    expect_tensor("the input", input)
    r = count("upscale_factor", upscale_factor)
    if input.ndim < 3 or input.shape[-3] % (r * r):
        raise ArgumentError(f"expected (..., a multiple of {r * r} channels, H, W), got shape {input.shape}")
    *batch, channels, height, width = input.shape
    channels //= r * r
    blocks = input.reshape(math.prod(batch) * channels, r, r, height, width).transpose(0, 3, 1, 4, 2)
    return blocks.reshape(*batch, channels, height * r, width * r)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    expect_tensor("the input", input)
    r = count("downscale_factor", downscale_factor)
    if input.ndim < 3 or input.shape[-2] % r or input.shape[-1] % r:
        raise ArgumentError(f"expected (..., channels, H, W) in multiples of {r} pixels, got {input.shape}")
    *batch, channels, height, width = input.shape
    height, width = height // r, width // r
    blocks = input.reshape(math.prod(batch) * channels, height, r, width, r).transpose(0, 2, 4, 1, 3)
    return blocks.reshape(*batch, channels * r * r, height, width)
