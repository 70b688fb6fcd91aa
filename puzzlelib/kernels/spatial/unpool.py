"""Max unpooling of (batch, channels, *sizes) Tensors in 1 to 3 dimensions."""

import math

from ...errors import ArgumentError
from ...opencl import INT32, DType, Shape, Target, Tensor
from ...opencl.faults import FAULTS
from ..launch import Launch, ceil_div, expect_floats, expect_shape, make_kernel, pack, planned, unrecorded
from ..launch.primitive import pack_number
from ..movement.gather import gather, scatter_rows
from ..movement.indices import IndexRule, Indices, on_device, readable
from ..pointwise.elementwise import assign
from .windows import Sizes, as_planes, per_axis, spatial_rank

_VEC_SIZE = 4


@unrecorded
def max_unpool(x: Tensor, indices: Indices, output_size: Sizes) -> Tensor:
    """Planes of `output_size` that hold x at the positions which `max_pool` returned, and zeros elsewhere.

    Of elements with the same position, the last wins. One out of range raises OutOfRangeError.
    """
    expect_floats(x=x)
    y = x._new(x.shape[:2] + per_axis("output_size", output_size, spatial_rank(x.shape)))
    rule, target = IndexRule(math.prod(y.shape[2:])), x.driver.runtime.target
    indices = readable(on_device(indices, rule, x.driver))
    expect_shape("indices", indices, x.shape)
    if not target.is_gpu:
        scatter_rows(as_planes(x), indices, as_planes(y), adds=False)
        return y
    owners = y._new(dtype=INT32)
    assign(owners, -1)
    claim, fill = _plan(target, x.dtype, indices.dtype, rule, x.shape, y.size)
    claim(indices, FAULTS, owners, writes=(owners,))
    fill(x, owners, y, writes=(y,))
    return y


@unrecorded
def max_unpool_backward(dy: Tensor, indices: Indices) -> Tensor:
    """dy at each position. As in PyTorch, elements that shared one all get its gradient."""
    expect_floats(dy=dy)
    spatial_rank(dy.shape)
    indices = on_device(indices, IndexRule(math.prod(dy.shape[2:])), dy.driver)
    if (indices.ndim, indices.shape[:2]) != (dy.ndim, dy.shape[:2]):
        raise ArgumentError(f"dy of shape {dy.shape} is not an unpooling of shape {indices.shape}")
    return gather(as_planes(dy), 1, as_planes(indices))._view(indices.shape)


@planned
def _plan(
    target: Target, dtype: DType, index: DType, rule: IndexRule, shape: Shape, size: int
) -> list[Launch]:
    claim, fill = (
        make_kernel(target, ("spatial/unpool.cl",), function, dtype, vec_size=_VEC_SIZE)
        for function in ("claim_pixels", "fill_pixels")
    )
    count = math.prod(shape)
    unpooling = pack(claim, "Unpooling", rule=rule.fields(index), count=count, per_plane=math.prod(shape[2:]))
    return [
        Launch(claim, ceil_div(count, claim.group_size), unpooling),
        Launch(fill, ceil_div(size, fill.group_size * _VEC_SIZE), pack_number(size, INT32)),
    ]
