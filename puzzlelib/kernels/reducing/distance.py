"""Distances between the vectors along the last axis of two Tensors, which broadcast."""

import numpy as np

from ...errors import ArgumentError
from ...opencl import Tensor, View, compute_dtype, to_device
from ...opencl.lazy_copies import view_of
from ...opencl.shapes import broadcast_shapes
from ..cores.map import Map
from ..cores.reduce import Reduction
from ..launch import expect_floats
from ..launch.layouts import layout_of

_FILE = "reducing/distance.cl"


def distance(a: Tensor, b: Tensor, p: float, eps: float = 0, squared: bool = False) -> Tensor:
    """The p-norm of a − b + eps, for a finite p, and in float32 at least. Only p = 2 can be `squared`."""
    expect_floats(a=a, b=b)
    shape, real = broadcast_shapes(a.shape, b.shape), compute_dtype(a.dtype)
    if not shape:
        raise ArgumentError("a distance needs vectors, got shape ()")
    settings, result = to_device(np.array([eps, p], real), driver=a.driver), a._new(shape[:-1], real)
    source = view_of(a)
    inputs = (
        View(source.tensor, shape, layout_of(source).strides_in(shape)),
        b,
        settings._view(()),
        settings._view((), 1),
    )
    Reduction(_FILE, "gap_norm")(inputs, (len(shape) - 1,), result, dtype=real, number=1 if squared else p)
    return result


def distance_backward(
    dy: Tensor, y: Tensor, a: Tensor, b: Tensor, p: float, eps: float = 0, squared: bool = False
) -> Tensor:
    """The gradient with respect to a − b, given the distances `y`."""
    gradient, kept = a._new(broadcast_shapes(a.shape, b.shape)), (*y.shape, 1)
    operands = dy._view(kept), y._view(kept), a, b, eps, p, 1 if squared else p
    Map(_FILE, "distance_backward")(operands, gradient)
    return gradient
