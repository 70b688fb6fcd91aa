"""Means and variances. A mean is relative to the first of its values, so that it keeps its low digits."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...opencl.tensor import Tensor
from ...opencl.views import Array, View, tensor_of
from ..cores.reduce import Reduction
from ..launch.layouts import in_place_of_copies, layout_of
from .reductions import reduced_shape

_FILE = "reducing/moments.cl"


class Moments(NamedTuple):
    """The Primitive that reads x and writes its relative mean and its variance over `axes`."""

    axes: tuple[int, ...]

    @property
    def reductions(self) -> int:
        """As for MapReduce."""
        return 2

    def run(self, reads: Sequence[Array], writes: Sequence[Tensor]) -> None:
        (x,), count = in_place_of_copies(reads, writes), math.prod(reads[0].shape[axis] for axis in self.axes)
        inputs = x, first_values(x, self.axes)
        dtype = tensor_of(x).dtype
        Reduction(_FILE, "moments", slots=3)(inputs, self.axes, *writes, dtype=dtype, number=count)


def first_values(x: Array, axes: tuple[int, ...]) -> View:
    return View(tensor_of(x), reduced_shape(x.shape, axes, keepdims=True), layout_of(x).strides_in(x.shape))
