"""The launcher of triangle.cl."""

import math

from ...errors import ArgumentError
from ...opencl import DType, Shape, Target, Tensor
from ...opencl.dispatch_cache import cached
from ...opencl.symbols import greatest, least
from ..cores.tasks import cut_rows
from ..launch import Launch, make_kernel, pack, planned, vec_size_for


@cached
def triangle(x: Tensor, k: int, upper: bool) -> Tensor:
    """Diagonal k of each matrix, and all that lies above it or below it."""
    if x.ndim < 2:
        raise ArgumentError(f"a triangle needs two axes or more, got shape {x.shape}")
    y = x._new()
    _plan(x.driver.runtime.target, x.dtype, x.shape, k, upper)(x, y, writes=(y,))
    return y


@planned
def _plan(target: Target, dtype: DType, shape: Shape, k: int, upper: bool) -> Launch:
    (height, width), vec_size = shape[-2:], vec_size_for(target, dtype, on_gpu=4)
    kernel = make_kernel(target, ("movement/triangle.cl",), "triangle", dtype, vec_size=vec_size)
    rows = cut_rows(target, math.prod(shape[:-1]), width, vec_size)
    edge = greatest(-height, least(k if upper else k + 1, width))
    begin, end = (edge, width) if upper else (-height, edge)
    return Launch(
        kernel, rows.groups, pack(kernel, "Band", begin=begin, end=end, height=height, rows=rows.packed)
    )
