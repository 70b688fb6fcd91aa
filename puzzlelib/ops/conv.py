"""Plain, transposed and deformable convolution."""

from typing import Any

from .. import dispatch, kernels
from ..autograd import Context
from ..kernels.launch import expect_floats
from ..opencl import Shape, Tensor
from .higher_order import Rule
from .record import Op, operation

_GEOMETRY = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
_BILINEAR: dict[str, Rule] = {"x": "linear", "weight": "linear", "bias": "operations"}


def _bias_backward(dy: Tensor) -> Tensor:
    return dy.sum((0, *range(2, dy.ndim)))


conv = Op(
    "conv",
    dispatch.conv,
    {"x": dispatch.conv_backward_data, "weight": dispatch.conv_backward_weights, "bias": _bias_backward},
    half_from=0,
    create_graph=_BILINEAR,
)


def _conv_transpose(x: Tensor, weight: Tensor, bias: Tensor | None, shape: Shape, *geometry: Any) -> Tensor:
    """A convolution with its forward and backward-data passes exchanged. `shape` is the result's."""
    expect_floats(x=x, weight=weight, bias=bias)
    y = dispatch.conv_backward_data(x, weight, shape, *geometry)
    if bias is not None:
        y += bias._view(bias.shape + (1,) * (y.ndim - 2))
    return y


conv_transpose = Op(
    "conv_transpose",
    _conv_transpose,
    {
        "x": lambda dy, weight, *geometry: dispatch.conv(dy, weight, None, *geometry),
        "weight": lambda dy, x, weight_shape, *geometry: dispatch.conv_backward_weights(
            x, dy, weight_shape, *geometry
        ),
        "bias": _bias_backward,
    },
    settings=_GEOMETRY,
    half_from=0,
    create_graph=_BILINEAR,
    in_json=False,
)


@operation(half_from=0, in_json=False)
def deform_conv(
    ctx: Context, x: Tensor, offset: Tensor, mask: Any, weight: Tensor, bias: Any, *geometry: Any
) -> Tensor:
    ctx.inputs, ctx.geometry = (x, offset, mask, weight), geometry
    return kernels.modulated_deform_conv2d(x, offset, mask, weight, bias, *geometry)


@deform_conv.derivative
def _(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[:5]
    return kernels.modulated_deform_conv2d_backward(dy, *ctx.inputs, *ctx.geometry, wanted=wanted)
