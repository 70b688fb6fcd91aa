"""Convolution. A transposed one is the same three passes in other roles."""

from ..kernels.conv.passes import check_backward_data, check_backward_weights, check_forward
from ..kernels.pointwise.elementwise import elementwise
from ..kernels.spatial.windows import Padding, Sizes
from ..opencl import ShapeLike, Tensor
from .algorithms import run_pass


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    y = run_pass(check_forward(x, weight, bias, (stride, padding, dilation), groups), "conv", x, weight)
    if bias is not None:  # MIOpen's own bias call does not give y + bias
        elementwise("add", y, bias._view(bias.shape + (1,) * (y.ndim - 2)), out=y)
    return y


def conv_backward_data(
    dy: Tensor,
    weight: Tensor,
    input_shape: ShapeLike,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    problem = check_backward_data(dy, weight, input_shape, (stride, padding, dilation), groups)
    return run_pass(problem, "conv_backward_data", dy, weight)


def conv_backward_weights(
    dy: Tensor,
    x: Tensor,
    weight_shape: ShapeLike,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    problem = check_backward_weights(dy, x, weight_shape, (stride, padding, dilation), groups)
    return run_pass(problem, "conv_backward_weights", dy, x)
