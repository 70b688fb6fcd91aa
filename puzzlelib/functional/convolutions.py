"""Plain and transposed convolution."""

import operator
from typing import Any

from ..errors import ArgumentError
from ..kernels.launch import expect_shape, expect_tensor
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Shape, Tensor
from ..ops.conv import conv, conv_transpose
from .arguments import count, over_batch


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """As `conv2d`, for ([batch,] channels, length)."""
    pairs = padding_of(padding, 1, weight, stride, dilation)
    y: Tensor = over_batch(conv, 1, input, weight, bias, stride, pairs, dilation, groups)
    return y


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlates ([batch,] channels, height, width) with a weight, and adds a bias to each result.

    The weight is (out_channels, channels / groups, *kernel_size). `padding` is a size, "valid" or, at
    stride 1, "same".
    """
    pairs = padding_of(padding, 2, weight, stride, dilation)
    y: Tensor = over_batch(conv, 2, input, weight, bias, stride, pairs, dilation, groups)
    return y


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """As `conv2d`, for ([batch,] channels, depth, height, width)."""
    pairs = padding_of(padding, 3, weight, stride, dilation)
    y: Tensor = over_batch(conv, 3, input, weight, bias, stride, pairs, dilation, groups)
    return y


def padding_of(padding: Sizes | str, rank: int, weight: Tensor, stride: Sizes, dilation: Sizes) -> Any:
    """The widths before and after each axis. One number for all stays as it is."""
    if isinstance(padding, int):
        return padding
    if isinstance(padding, str):
        check_named_padding(padding, stride, rank)
        if padding == "valid":
            return ((0, 0),) * rank
        window = zip(per_axis("dilation", dilation, rank), _kernel_size(weight, rank), strict=True)
        totals = [spacing * (taps - 1) for spacing, taps in window]
        return tuple([(total // 2, total - total // 2) for total in totals])
    if type(padding) is not tuple or len(padding) != rank:
        padding = per_axis("padding", padding, rank, least=0)
    return tuple(zip(padding, padding, strict=True))


def check_named_padding(padding: str, stride: Sizes, rank: int) -> None:
    if padding != "valid" and (padding != "same" or max(per_axis("stride", stride, rank)) > 1):
        raise ArgumentError(
            f"padding is a size, 'valid' or, at stride 1, 'same'; got {padding!r} at stride {stride}"
        )


def _kernel_size(weight: Tensor, rank: int) -> Shape:
    expect_tensor("weight", weight)
    if weight.ndim != rank + 2:
        raise ArgumentError(f"weight must have {rank + 2} axes, got shape {weight.shape}")
    return weight.shape[2:]


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """As `conv_transpose2d`, for ([batch,] channels, length)."""
    settings = stride, padding, output_padding, groups, dilation
    y: Tensor = over_batch(_transposed, 1, input, weight, bias, *settings)
    return y


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The gradient of `conv2d` with respect to its input, which enlarges ([batch,] channels, H, W).

    A size n becomes (n − 1) · stride − 2 · padding + dilation · (kernel_size − 1) + output_padding + 1. The
    weight is (channels, out_channels / groups, *kernel_size).
    """
    settings = stride, padding, output_padding, groups, dilation
    y: Tensor = over_batch(_transposed, 2, input, weight, bias, *settings)
    return y


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """As `conv_transpose2d`, for ([batch,] channels, depth, height, width)."""
    settings = stride, padding, output_padding, groups, dilation
    y: Tensor = over_batch(_transposed, 3, input, weight, bias, *settings)
    return y


def _transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    rank = len(x.shape) - 2
    kernel_size = _kernel_size(weight, rank)
    if x.shape[1] != weight.shape[0]:
        raise ArgumentError(f"expected {weight.shape[0]} input channels, got {x.shape[1]} in shape {x.shape}")
    extras = checked_output_padding(output_padding, stride, rank)
    stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    padding, groups = per_axis("padding", padding, rank, least=0), count("groups", groups)
    window = stride, padding, dilation, kernel_size, extras
    sizes = [
        (n - 1) * step - 2 * pad + spacing * (taps - 1) + extra + 1
        for n, step, pad, spacing, taps, extra in zip(x.shape[2:], *window, strict=True)
    ]
    if min(*sizes, *x.shape[2:]) < 1:
        raise ArgumentError(f"an input of shape {x.shape} leaves no output inside the padding {padding}")
    shape = x.shape[0], weight.shape[1] * groups, *sizes
    if isinstance(bias, Tensor):
        expect_shape("bias", bias, shape[1:2])
    return conv_transpose(x, weight, bias, shape, stride, padding, dilation, groups)


def checked_output_padding(output_padding: Sizes, stride: Sizes, rank: int) -> tuple[int, ...]:
    extras = per_axis("output_padding", output_padding, rank, least=0)
    if any(map(operator.ge, extras, per_axis("stride", stride, rank))):
        raise ArgumentError(f"output_padding {output_padding} must be below the stride {stride}")
    return extras
