"""Dropout of whole maps."""

from ...errors import ArgumentError
from ...opencl import Tensor, compute_dtype
from ..launch import expect_floats, unrecorded
from .elementwise import elementwise
from .random import Stream, dropout_backward, next_stream


@unrecorded
def dropout2d(x: Tensor, p: float = 0.5) -> tuple[Tensor, Stream]:
    """As `dropout`, with one draw for each map of a (batch, channels, ...) Tensor."""
    stream = next_stream()
    return dropout2d_backward(x, p, stream), stream


@unrecorded
def dropout2d_backward(dy: Tensor, p: float, stream: Stream) -> Tensor:
    """The gradient of `dropout2d`."""
    expect_floats(x=dy)
    if dy.ndim < 3:
        raise ArgumentError(f"expected (batch, channels) and spatial axes, got shape {dy.shape}")
    ones = dy._new(dy.shape[:2] + (1,) * (dy.ndim - 2), compute_dtype(dy.dtype)).fill(1)
    return elementwise("multiply", dy, dropout_backward(ones, p, stream), out=dy._new())
