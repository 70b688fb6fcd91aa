"""Pooling and resampling."""

from collections.abc import Sequence
from typing import Any

from .. import dispatch, kernels
from ..autograd import Context
from ..kernels.spatial.affine import affine_backward_data, affine_backward_theta, affine_sample
from ..kernels.spatial.windows import Sizes
from ..opencl import INT64, Tensor
from .record import Op, operation


@operation()
def max_pool(ctx: Context, x: Tensor, shows_indices: bool, *window: Any) -> tuple[Tensor, Tensor]:
    ctx.shape, ctx.window = x.shape, window
    y, ctx.indices = (dispatch.max_pool if shows_indices else dispatch.max_pool_for_backward)(x, *window)
    return y, ctx.indices


@max_pool.derivative
def _(ctx: Context, dy: Tensor, dindices: None) -> Tensor:
    return dispatch.max_pool_backward(dy, ctx.indices, ctx.shape, *ctx.window)


@max_pool.entry
def _(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    y, indices = max_pool.apply(x, return_indices, kernel_size, stride, padding, dilation, ceil_mode)
    return (y, indices.astype(INT64)) if return_indices else y


def _resolved(sizes: Any, x: Tensor) -> Any:
    """None keeps an axis as it is."""
    if not isinstance(sizes, Sequence):
        return sizes
    return [own if size is None else size for size, own in zip(sizes, x.shape[2:], strict=True)]


@operation()
def adaptive_max_pool(ctx: Context, x: Tensor, output_size: Any) -> tuple[Tensor, Tensor]:
    ctx.shape = x.shape
    y, ctx.indices = kernels.adaptive_max_pool(x, _resolved(output_size, x))
    return y, ctx.indices


@adaptive_max_pool.derivative
def _(ctx: Context, dy: Tensor, dindices: None) -> Tensor:
    return kernels.adaptive_max_pool_backward(dy, ctx.indices, ctx.shape)


@adaptive_max_pool.entry
def _(x: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    y, indices = adaptive_max_pool.apply(x, output_size)
    return (y, indices.astype(INT64)) if return_indices else y


avg_pool = Op("avg_pool", dispatch.avg_pool, {"x": dispatch.avg_pool_backward})
adaptive_avg_pool = Op(
    "adaptive_avg_pool",
    lambda x, output_size: kernels.adaptive_avg_pool(x, _resolved(output_size, x)),
    {"x": kernels.adaptive_avg_pool_backward},
)
max_unpool = Op("max_unpool", kernels.max_unpool, {"x": kernels.max_unpool_backward, "indices": None})
upsample = Op("upsample", kernels.upsample, {"x": kernels.upsample_backward})
affine_grid_sample = Op(
    "affine_grid_sample",
    lambda x, theta, size, align_corners=True: affine_sample(x, theta, size, align_corners),
    {
        "x": lambda dy, theta, x_shape, align_corners: affine_backward_data(
            dy, theta, x_shape, align_corners
        ),
        "theta": lambda dy, x, theta, align_corners: affine_backward_theta(dy, x, theta, align_corners),
    },
    widens=True,  # 16 bits cannot place a point within a pixel
    in_half="narrow",
)
