"""Pooling and unpooling."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from ..errors import ArgumentError
from ..kernels.launch import expect_shape, expect_tensor
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Tensor
from ..opencl.shapes import Shape, as_shape
from ..ops import spatial
from .arguments import over_batch

OutputSize: TypeAlias = int | Sequence[int | None] | None
_Window: TypeAlias = tuple[Shape, Shape, Shape]  # the kernel's size, the stride and the padding


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `max_pool2d`, for ([batch,] channels, length)."""
    window = kernel_size, stride, padding, dilation, ceil_mode
    return over_batch(spatial.max_pool, 1, input, *window, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window of ([batch,] channels, height, width). `stride` defaults to `kernel_size`.

    `return_indices` adds their positions within each plane.
    """
    window = kernel_size, stride, padding, dilation, ceil_mode
    return over_batch(spatial.max_pool, 2, input, *window, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `max_pool2d`, for ([batch,] channels, depth, height, width)."""
    window = kernel_size, stride, padding, dilation, ceil_mode
    return over_batch(spatial.max_pool, 3, input, *window, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """As `avg_pool2d`, for ([batch,] channels, length)."""
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of ([batch,] channels, height, width). `stride` defaults to `kernel_size`."""
    return avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `avg_pool2d`, for ([batch,] channels, depth, height, width)."""
    return avg_pool(3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def avg_pool(rank: int, x: Tensor, *settings: Any) -> Tensor:
    """Also for the layers, of which AvgPool1d has a `divisor_override` too."""
    y: Tensor = over_batch(spatial.avg_pool, rank, x, *settings)
    return y


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """As `adaptive_avg_pool2d`, for ([batch,] channels, length)."""
    y: Tensor = over_batch(spatial.adaptive_avg_pool, 1, input, _output_sizes(output_size, 1))
    return y


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Averages ([batch,] channels, height, width) down to `output_size`. None keeps an axis as it is."""
    y: Tensor = over_batch(spatial.adaptive_avg_pool, 2, input, _output_sizes(output_size, 2))
    return y


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """As `adaptive_avg_pool2d`, for ([batch,] channels, depth, height, width)."""
    y: Tensor = over_batch(spatial.adaptive_avg_pool, 3, input, _output_sizes(output_size, 3))
    return y


def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """As `adaptive_max_pool2d`, for ([batch,] channels, length)."""
    return over_batch(spatial.adaptive_max_pool, 1, input, _output_sizes(output_size, 1), return_indices)


def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maxima of `adaptive_avg_pool2d`'s windows. `return_indices` adds their positions in each plane."""
    return over_batch(spatial.adaptive_max_pool, 2, input, _output_sizes(output_size, 2), return_indices)


def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """As `adaptive_max_pool2d`, for ([batch,] channels, depth, height, width)."""
    return over_batch(spatial.adaptive_max_pool, 3, input, _output_sizes(output_size, 3), return_indices)


def _output_sizes(output_size: OutputSize, rank: int) -> list[int | None]:
    sizes = list(output_size) if isinstance(output_size, Sequence) else [output_size]
    if len(sizes) not in (1, rank):
        _check_sizes(sizes, rank)
    return sizes * rank if len(sizes) == 1 else sizes


def check_output_size(output_size: OutputSize, rank: int) -> None:
    _check_sizes(_output_sizes(output_size, rank), rank)


def _check_sizes(sizes: list[int | None], rank: int) -> None:
    per_axis("output_size", [1 if size is None else size for size in sizes], rank)


def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """As `max_unpool2d`, for ([batch,] channels, length)."""
    return _unpool(input, indices, unpooling_window(kernel_size, stride, padding, 1), output_size)


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts x back at the `indices` of max_pool2d(..., return_indices=True), among zeros.

    `output_size` is the pool's input shape, which is needed if its windows did not end at the edge.
    """
    return _unpool(input, indices, unpooling_window(kernel_size, stride, padding, 2), output_size)


def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """As `max_unpool2d`, for ([batch,] channels, depth, height, width)."""
    return _unpool(input, indices, unpooling_window(kernel_size, stride, padding, 3), output_size)


def unpooling_window(kernel_size: Sizes, stride: Sizes | None, padding: Sizes, rank: int) -> _Window:
    return (
        per_axis("kernel_size", kernel_size, rank),
        per_axis("stride", kernel_size if stride is None else stride, rank),
        per_axis("padding", padding, rank, least=0),
    )


def _unpool(x: Tensor, indices: Tensor, window: _Window, output_size: Sequence[int] | None) -> Tensor:
    expect_tensor("the input", x)
    expect_tensor("indices", indices)
    expect_shape("indices", indices, x.shape)

    def unpool(batch: Tensor) -> Tensor:
        sizes = _unpooled_sizes(batch.shape[2:], window, output_size)
        return spatial.max_unpool(batch, indices._view(batch.shape), sizes)

    y: Tensor = over_batch(unpool, len(window[0]), x)
    return y


def _unpooled_sizes(pooled: Shape, window: _Window, output_size: Sequence[int] | None) -> Shape:
    axes, strides, rank = zip(pooled, *window, strict=True), window[1], len(pooled)
    usual = tuple((size - 1) * stride + taps - 2 * padding for size, taps, stride, padding in axes)
    if output_size is None:
        return usual
    sizes = as_shape(output_size)[-rank:]
    if not 0 <= len(output_size) - rank <= 2 or any(
        abs(size - own) >= stride for size, own, stride in zip(sizes, usual, strides, strict=True)
    ):
        raise ArgumentError(f"output_size must be within strides {strides} of {usual}, got {output_size}")
    return sizes
