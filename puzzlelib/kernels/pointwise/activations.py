"""Activations whose gradient follows from their output, and PReLU."""

from ...errors import ArgumentError
from ...opencl.tensor import Tensor
from ..cores.map import Map
from ..cores.reduce import Reduction
from ..launch import expect_floats, expect_shape, unrecorded
from .elementwise import apart_from
from .functions import float_function

# For each name: the file, its function and its gradient, and the default settings.
_ACTIVATIONS: dict[str, tuple[str, str, str, tuple[float, ...]]] = {
    "relu": ("pointwise/elementwise.cl", "relu", "relu_backward", ()),
    "sigmoid": ("pointwise/functions.cl", "sigmoid", "sigmoid_backward", ()),
    "tanh": ("pointwise/functions.cl", "tanh", "tanh_backward", ()),
    "leaky_relu": ("pointwise/functions.cl", "leaky_relu", "leaky_relu_backward", (0.01,)),
    "elu": ("pointwise/functions.cl", "elu", "elu_backward_from_output", (1.0,)),
    "softplus": ("pointwise/functions.cl", "softplus", "softplus_backward_from_output", (1.0, 20.0)),
    "clip": ("pointwise/functions.cl", "hardtanh", "hardtanh_backward", (0.0, 6.0)),
}


def _run(
    name: str, backward: bool, inputs: tuple[Tensor, ...], settings: tuple[float, ...], out: Tensor | None
) -> Tensor:
    if name not in _ACTIVATIONS:
        raise ArgumentError(f"an activation is one of {', '.join(_ACTIVATIONS)}, got {name!r}")
    file, function, gradient, defaults = _ACTIVATIONS[name]
    if len(settings) > len(defaults):
        raise ArgumentError(f"{name} has {len(defaults)} settings, got {settings}")
    if backward and name in ("leaky_relu", "elu") and settings and settings[0] < 0:
        raise ArgumentError(f"with a negative factor, the output of {name} does not tell its gradient")
    expect_shape("out", out, inputs[0].shape)
    out = inputs[0]._new() if out is None else out
    settings += defaults[len(settings) :]
    Map(file, gradient if backward else function)([*(apart_from(out, x) for x in inputs), *settings], out)
    return out


@unrecorded
def activation(x: Tensor, name: str, *settings: float, out: Tensor | None = None) -> Tensor:
    """relu, sigmoid, tanh, leaky_relu (slope 0.01), elu (alpha 1), softplus (beta 1, threshold 20) or
    clip (0, 6). `out` may be `x`."""
    expect_floats(x=x, out=out)
    return _run(name, False, (x,), settings, out)


@unrecorded
def activation_backward(
    dy: Tensor, y: Tensor, name: str, *settings: float, out: Tensor | None = None
) -> Tensor:
    """The gradient of `activation`, given its output."""
    expect_floats(dy=dy, y=y, out=out)
    expect_shape("dy", dy, y.shape)
    return _run(name, True, (dy, y), settings, out)


def _along_channels(slopes: Tensor, x: Tensor) -> Tensor:
    if slopes.shape == (1,):
        return slopes._view(())
    if x.ndim < 2 or x.shape[1:2] != slopes.shape:
        raise ArgumentError(
            f"expected {slopes.size} channels in axis 1, one for each slope, got shape {x.shape}"
        )
    return slopes._view(slopes.shape + (1,) * (x.ndim - 2))


@unrecorded
def prelu(x: Tensor, slopes: Tensor) -> Tensor:
    """x where it is positive, else x times its channel's slope. `slopes` is (channels,) or (1,)."""
    expect_floats(x=x, slopes=slopes)
    return float_function("leaky_relu", x, _along_channels(slopes, x))


@unrecorded
def prelu_backward_data(dy: Tensor, x: Tensor, slopes: Tensor) -> Tensor:
    """The gradient of `prelu` with respect to x."""
    expect_floats(dy=dy, x=x, slopes=slopes)
    expect_shape("dy", dy, x.shape)
    return float_function("leaky_relu_backward", dy, x, _along_channels(slopes, x))


@unrecorded
def prelu_backward_slopes(dy: Tensor, x: Tensor, slopes: Tensor) -> Tensor:
    """The gradient of `prelu` with respect to the slopes."""
    expect_floats(dy=dy, x=x, slopes=slopes)
    expect_shape("dy", dy, x.shape)
    shared, dslopes = _along_channels(slopes, x).ndim == 0, slopes._new()
    axes = tuple(axis for axis in range(x.ndim) if shared or axis != 1)
    Reduction("reducing/reductions.cl", "slope_sum")((dy, x), axes, dslopes, dtype=x.dtype)
    return dslopes
