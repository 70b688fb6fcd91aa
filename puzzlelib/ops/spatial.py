"""Pooling, resampling and patches."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import dispatch, kernels
from ..autograd import Context
from ..autograd.higher_order import LinearMap, PastCall
from ..autograd.precision import at_least_float32
from ..kernels.launch import expect_floats
from ..kernels.spatial import patches, sampling
from ..kernels.spatial.pooling import pooling_axes
from ..kernels.spatial.sampling import affine_backward_data, affine_backward_theta, affine_sample
from ..kernels.spatial.windows import Sizes, hashable
from ..opencl import INT64, Shape, Tensor, to_device
from ..opencl.dtypes import UINT8
from .record import Op, operation


@operation()
def max_pool(ctx: Context, x: Tensor, shows_indices: bool, *window: Any) -> tuple[Tensor, Tensor]:
    ctx.shape, ctx.window = x.shape, window
    y, ctx.indices = (dispatch.max_pool if shows_indices else dispatch.max_pool_for_backward)(x, *window)
    return y, ctx.indices


@max_pool.derivative
def _(ctx: Context, dy: Tensor, dindices: None) -> Tensor:
    return dispatch.max_pool_backward(dy, ctx.indices, ctx.shape, *ctx.window)


@max_pool.recorded_derivative
def _(call: PastCall, dy: Tensor, dindices: None) -> Any:
    ctx = call.ctx
    return LinearMap.apply(dispatch.max_pool_backward, _at_maxima, dy, ctx.indices, ctx.shape, *ctx.window)


def _at_maxima(x: Tensor, indices: Tensor, shape: Shape, *window: Any) -> Tensor:
    """The transpose of a maximum's backward pass."""
    if indices.dtype == UINT8:  # places within the windows
        axes = pooling_axes(shape, hashable(window[:4]), window[4])
        pitches = [math.prod(shape[axis + 1 :]) for axis in range(2, len(shape))]
        spans = np.ix_(*(np.arange((axis.taps - 1) * axis.dilation + 1) for axis in axes))
        starts = np.ix_(*(np.arange(axis.outputs) * axis.stride - axis.before for axis in axes))
        steps, corners = (
            to_device(sum(map(np.multiply, each, pitches)), np.int32, driver=x.driver)
            for each in (spans, starts)
        )
        indices = steps.reshape(-1)[indices.astype(np.int32)] + corners
    return kernels.max_unpool_backward(x, indices)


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


@adaptive_max_pool.recorded_derivative
def _(call: PastCall, dy: Tensor, dindices: None) -> Any:
    return LinearMap.apply(
        kernels.adaptive_max_pool_backward, _at_maxima, dy, call.ctx.indices, call.ctx.shape
    )


@adaptive_max_pool.entry
def _(x: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    y, indices = adaptive_max_pool.apply(x, output_size)
    return (y, indices.astype(INT64)) if return_indices else y


avg_pool = Op("avg_pool", dispatch.avg_pool, {"x": dispatch.avg_pool_backward}, create_graph="linear")
adaptive_avg_pool = Op(
    "adaptive_avg_pool",
    lambda x, output_size: kernels.adaptive_avg_pool(x, _resolved(output_size, x)),
    {"x": kernels.adaptive_avg_pool_backward},
    create_graph="linear",
)
max_unpool = Op("max_unpool", kernels.max_unpool, {"x": kernels.max_unpool_backward, "indices": None})
upsample = Op("upsample", kernels.upsample, {"x": kernels.upsample_backward}, create_graph="linear")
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
grid_sample = Op(
    "grid_sample",
    sampling.grid_sample,
    {"x": sampling.grid_sample_backward_data, "grid": sampling.grid_sample_backward_grid},
    widens=True,
    in_json=False,
)


@grid_sample.entry
def _(
    x: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = False
) -> Any:
    expect_floats(grid=grid)
    return grid_sample.apply(x, at_least_float32(grid), mode, padding_mode, align_corners)


def _unfold_backward(
    dy: Tensor, x_shape: Shape, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Tensor:
    return patches.fold(dy, x_shape[2:], kernel_size, dilation, padding, stride)


unfold = Op("unfold", patches.unfold, {"x": _unfold_backward}, create_graph="linear", in_json=False)
fold = Op("fold", patches.fold, {"x": patches.unfold}, create_graph="linear", in_json=False)
