"""Pooling, resampling and padding."""

import functools
from collections.abc import Callable
from typing import Any

from ... import dispatch, kernels
from ...errors import ArgumentError
from ...kernels.spatial import patches, sampling
from ...opencl import FLOAT32, INT32, INT64, Tensor, is_float
from ...opencl.dtypes import UINT8
from ..arguments import as_dtype, per_axis, wide
from ..memory import Declined
from ..registry import operator


def _planar(*names: str) -> Callable[[Any], Any]:
    """Registers `function(rank, ...)` for names with a {} for the rank. A batch axis may be missing."""

    def register(function: Callable[..., Any]) -> Any:
        def kernel(rank: int, *args: Any) -> Any:
            if args[0].ndim != rank + 1:
                return function(rank, *args)
            batched = (each._view((1, *each.shape)) if isinstance(each, Tensor) else each for each in args)
            result = function(rank, *batched)
            return result[0] if isinstance(result, Tensor) else [each[0] for each in result]

        for name in names:
            for rank in 2, 3:
                operator(name.format(rank))(functools.partial(kernel, rank))
        return function

    return register


def _window(rank: int, size: Any, stride: Any = (), padding: Any = (0,), *others: Any) -> tuple[Any, ...]:
    sizes = size, stride or size, padding, *others
    return tuple(per_axis(each, rank) if isinstance(each, tuple) else each for each in sizes)


@_planar("max_pool{}d_with_indices")
def max_pool(rank: int, x: Tensor, *window: Any) -> Any:
    if 0 in x.shape[1:]:
        raise ArgumentError("only the batch may be empty")
    y, indices = dispatch.max_pool(x, *_window(rank, *window))
    return y, as_dtype(indices, INT64)


@_planar("max_pool{}d_with_indices_backward")
def max_pool_backward(rank: int, dy: Tensor, x: Tensor, *rest: Any) -> Tensor:
    return dispatch.max_pool_backward(dy, as_dtype(rest[-1], INT32), x.shape, *_window(rank, *rest[:-1]))


@_planar("avg_pool{}d")
def avg_pool(rank: int, x: Tensor, *window: Any) -> Tensor:
    return dispatch.avg_pool(x, *_window(rank, *window))


@_planar("avg_pool{}d_backward")
def avg_pool_backward(rank: int, dy: Tensor, x: Tensor, *window: Any) -> Tensor:
    return dispatch.avg_pool_backward(dy, x.shape, *_window(rank, *window))


@_planar("_adaptive_avg_pool{}d")
def adaptive_avg_pool(rank: int, x: Tensor, size: Any) -> Tensor:
    return kernels.adaptive_avg_pool(x, size)


@_planar("_adaptive_avg_pool{}d_backward")
def adaptive_avg_pool_backward(rank: int, dy: Tensor, x: Tensor) -> Tensor:
    return kernels.adaptive_avg_pool_backward(dy, x.shape)


@_planar("adaptive_max_pool{}d")
def adaptive_max_pool(rank: int, x: Tensor, size: Any) -> Any:
    y, indices = kernels.adaptive_max_pool(x, size)
    return y, as_dtype(indices, INT64)


@_planar("adaptive_max_pool{}d_backward")
def adaptive_max_pool_backward(rank: int, dy: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    return kernels.adaptive_max_pool_backward(dy, as_dtype(indices, INT32), x.shape)


@_planar("max_unpool{}d")
def max_unpool(rank: int, x: Tensor, indices: Tensor, size: Any, *window: Any) -> Tensor:
    return kernels.max_unpool(x, indices, size)


def _resizing(mode: str, shape: Any, size: Any, settings: Any) -> tuple[Any, ...]:
    """Given scales, they place the outputs. They may have been rounded down to the size."""
    is_aligned, scales = (False, settings) if mode.startswith("nearest") else (settings[0], settings[1:])
    if is_aligned or not any(scales):
        return size, None, mode, is_aligned
    scales = (*scales, *[None] * (len(size) - len(scales)))
    if not all(scales) or tuple(int(own * by) for own, by in zip(shape[2:], scales, strict=True)) != size:
        raise Declined("the scales do not give the size")
    return None, scales, mode, is_aligned


def _upsample(mode: str, x: Tensor, size: Any, *settings: Any) -> Tensor:
    if x.dtype == UINT8 and mode.startswith("nearest"):
        return as_dtype(_upsample(mode, as_dtype(x, FLOAT32), size, *settings), UINT8)
    return kernels.upsample(x, *_resizing(mode, x.shape, size, settings))


def _upsample_backward(mode: str, dy: Tensor, size: Any, shape: Any, *settings: Any) -> Tensor:
    return kernels.upsample_backward(dy, shape, *_resizing(mode, shape, size, settings))


_MODES = {"upsample_linear1d": "linear", "upsample_bilinear2d": "linear", "upsample_trilinear3d": "linear"}
_MODES["upsample_bicubic2d"] = "cubic"
for _rank in 1, 2, 3:
    _MODES |= {f"upsample_nearest{_rank}d": "nearest", f"_upsample_nearest_exact{_rank}d": "nearest-exact"}
for _name, _mode in _MODES.items():
    operator(f"{_name}.default")(functools.partial(_upsample, _mode))
    operator(f"{_name}_backward.default")(functools.partial(_upsample_backward, _mode))


def _sampler(mode: int, padding: int, is_aligned: bool) -> tuple[str, str, bool]:
    return ("bilinear", "nearest", "bicubic")[mode], ("zeros", "border", "reflection")[padding], is_aligned


@operator("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, *how: Any) -> Tensor:
    return sampling.grid_sample(x, wide(grid), *_sampler(*how))


@operator("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def grid_sample_backward(dy: Tensor, x: Tensor, grid: Tensor, *rest: Any) -> Any:
    how, points = _sampler(*rest[:3]), wide(grid)
    dx = sampling.grid_sample_backward_data(dy, points, x.shape, *how) if rest[3][0] else None
    return dx, as_dtype(sampling.grid_sample_backward_grid(dy, x, points, *how), grid.dtype)


@operator("im2col")
def im2col(x: Tensor, *window: Any) -> Tensor:
    if x.ndim not in (3, 4) or 0 in x.shape[-3:]:
        raise ArgumentError(f"expected images, got shape {x.shape}")
    return patches.unfold(x, *window) if x.ndim == 4 else patches.unfold(x._view((1, *x.shape)), *window)[0]


@operator("col2im")
def col2im(x: Tensor, *window: Any) -> Tensor:
    if not is_float(x.dtype):
        raise Declined("only floats")
    return patches.fold(x._view((1, *x.shape)), *window)[0] if x.ndim == 2 else patches.fold(x, *window)


def _pad_backward(mode: str, dy: Tensor, x: Tensor, padding: Any) -> Tensor:
    return kernels.pad_backward(dy, x.shape, padding, mode)


for _name, _mode in ("reflection", "reflect"), ("replication", "replicate"):
    for _rank in 1, 2, 3:
        operator(f"{_name}_pad{_rank}d")(functools.partial(kernels.pad, mode=_mode))
        operator(f"{_name}_pad{_rank}d_backward")(functools.partial(_pad_backward, _mode))
