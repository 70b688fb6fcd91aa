"""Reading images at other places: at the points of a grid, or window by window."""

from collections.abc import Sequence

from ..autograd.precision import at_least_float32, autocast_dtype
from ..errors import ArgumentError
from ..kernels.launch import expect_floats, expect_shape, expect_tensor
from ..kernels.pointwise.ranges import arange
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Shape, Tensor
from ..opencl.shapes import as_integers
from ..ops import spatial
from ..ops.settings import as_flag
from .arguments import as_type, over_batch


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Samples (batch, channels, [depth,] height, width) at the points of a grid, which span −1 to 1.

    `grid` is (batch, *the result's sizes, 2 or 3), with x first. `mode` is "bilinear", "nearest" or, for
    images, "bicubic". `padding_mode` is "zeros", "border" or "reflection". With `align_corners`, ±1 are the
    centres of the outer pixels, else their far edges. Beside a 16-bit input, the grid may be float32.
    """
    return spatial.grid_sample(input, grid, mode, padding_mode, _is_aligned(align_corners))


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """For `grid_sample`: theta @ (x, y, [z,] 1) at each pixel of a result whose shape is `size`.

    `theta` is (batch, 2, 3) for images and (batch, 3, 4) for volumes. Under `autocast` the grid is float32.
    """
    expect_floats(theta=theta)
    shape, aligned = as_integers(size, "size"), _is_aligned(align_corners)
    if len(shape) not in (4, 5) or min(shape) < 0:
        raise ArgumentError(f"size is (batch, channels, [depth,] height, width), got {size}")
    rank = len(shape) - 2
    expect_shape("theta", theta, (shape[0], rank, rank + 1))
    maps = at_least_float32(theta).reshape(shape[0], *(1,) * rank, rank, rank + 1)
    grid = maps[..., rank]
    for axis in reversed(range(rank)):  # so that only the last sum has the full size
        pixels = shape[-1 - axis]
        places = arange(1 - pixels, pixels, 2, dtype=maps.dtype, driver=theta.driver)
        grid = grid + maps[..., axis] * (places / max(pixels - aligned, 1)).reshape(pixels, 1, *(1,) * axis)
    return grid if autocast_dtype() else as_type(grid, theta.dtype)


def _is_aligned(align_corners: bool | None) -> bool:
    return align_corners is not None and as_flag("align_corners", align_corners)


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """([batch,] channels, height, width) → ([batch,] channels · taps, windows), a column for each window."""
    y: Tensor = over_batch(spatial.unfold, 2, input, *window_of(kernel_size, dilation, padding, stride))
    return y


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """The transpose of `unfold`: it puts the windows back into images, and sums where they overlap."""
    expect_tensor("the input", input)
    settings = per_axis("output_size", output_size, 2), *window_of(kernel_size, dilation, padding, stride)
    return spatial.fold(input[None], *settings)[0] if input.ndim == 2 else spatial.fold(input, *settings)


def window_of(kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> tuple[Shape, ...]:
    return (
        per_axis("kernel_size", kernel_size, 2),
        per_axis("dilation", dilation, 2),
        per_axis("padding", padding, 2, least=0),
        per_axis("stride", stride, 2),
    )
