"""Reading the operands of a matrix product where they lie."""

import math

from ...opencl import Array, Tensor, View
from ..launch.layouts import Layout, in_place_of_copies, layout_of, merge_axes


def read_in_place(x: Array, out: Tensor | None) -> Array:
    """For a lazy copy, a View of its source, unless that is written.

    A stack that was flattened into a matrix, as Linear does it, gets its axes back if one stride cannot
    describe its rows.
    """
    if isinstance(x, View) or x._storage.lazy_copy is None:
        return x
    writes, source = () if out is None else (out,), getattr(x._storage.lazy_copy, "source", None)
    shapes = [x.shape]
    if source and x.shape == (math.prod(source.shape[:-1]), *source.shape[-1:]):
        shapes += [source.shape] * is_one_matrix(layout_of(source))
    arrays = in_place_of_copies([x._view(shape) for shape in shapes], writes)
    return next((array for array in arrays if isinstance(array, View)), x)


def is_one_matrix(x: Layout) -> bool:
    """Whether a loader can take all axes but the last as rows, and still read along memory if any can."""
    strides = x.strides_in(x.shape)
    row_axes = len(merge_axes(x.shape[:-1], [strides[:-1]]))
    return row_axes == 1 or (row_axes == 2 and strides[-1] == 1)


def span_of(x: Array) -> Tensor:
    """A Tensor that covers its memory, to check `out` against."""
    if not isinstance(x, View):
        return x
    reaches = [(size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True)]
    length = 0 if 0 in x.shape else 1 + sum(map(abs, reaches))
    return x.tensor._view((length,), sum(min(reach, 0) for reach in reaches) if length else 0)
