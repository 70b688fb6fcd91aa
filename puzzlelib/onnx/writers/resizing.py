"""Resizing and adaptive pooling. Where no operator is sure to read the layer's pixels, they are listed."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import kernels
from ...opencl import FLOAT32, FLOAT64, INT64, Tensor, to_device
from ...ops.spatial import adaptive_avg_pool, adaptive_max_pool, upsample
from ..graph import Graph, integers
from .table import writes


def _even_windows(x: Tensor, y: Tensor) -> list[int] | None:
    counts, rests = np.divmod(x.shape[2:], y.shape[2:])
    return None if rests.any() else list(map(int, counts))


def _windows(size: int, outputs: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Where each begins and ends."""
    places = np.arange(outputs, dtype=INT64)
    return places * size // outputs, -(-(places + 1) * size // outputs)


@writes(adaptive_avg_pool)
def write_adaptive_avg_pool(g: Graph, y: Tensor, x: Tensor, sizes: Any) -> str:
    if set(y.shape[2:]) == {1}:
        return g.add("GlobalAveragePool", x)
    if kernel := _even_windows(x, y):
        return g.add("AveragePool", x, kernel_shape=kernel, strides=kernel)
    name, turn = g.name_of(x), (0, 1, x.ndim - 1, *range(2, x.ndim - 1))
    for size, outputs in zip(x.shape[:1:-1], y.shape[:1:-1], strict=True):  # each in turn is the last axis
        inputs, (begins, ends) = np.arange(size)[:, None], _windows(size, outputs)
        inside = (inputs >= begins) & (inputs < ends)
        name = g.add("Transpose", g.add("MatMul", name, (inside / inside.sum(0)).astype(x.dtype)), perm=turn)
    return name


@writes(adaptive_max_pool)
def write_adaptive_max_pool(g: Graph, y: Any, x: Tensor, sizes: Any) -> str:
    if kernel := _even_windows(x, y[0]):
        return g.add("MaxPool", x, kernel_shape=kernel, strides=kernel)
    name = g.name_of(x)
    for axis in range(2, x.ndim):
        begins, ends = _windows(x.shape[axis], y[0].shape[axis])
        # A short window repeats its last pixel.
        taps = np.minimum(begins[:, None] + np.arange((ends - begins).max()), ends[:, None] - 1)
        name = g.add("ReduceMax", g.add("Gather", name, taps, axis=axis), integers(axis + 1), keepdims=0)
    return name


@writes(upsample)
def resize(g: Graph, y: Tensor, x: Tensor, sizes: Any, factors: Any, mode: str, aligned: bool) -> str:
    if mode not in ("linear", "cubic"):
        return _nearest(g, y, x, factors, mode)
    how = {"coordinate_transformation_mode": "align_corners" if aligned else "half_pixel", "mode": mode}
    if factors is None or aligned:
        return g.add("Resize", x, None, None, integers(*y.shape), **how)
    skips = mode == "linear" or x.shape == y.shape  # PyTorch then leaves an axis alone that keeps its size
    axes = zip(x.shape[2:], y.shape[2:], factors, strict=True)
    scales = [1 if skips and size == outputs else _scale(size, outputs, each) for size, outputs, each in axes]
    return g.add("Resize", x, None, np.array([1, 1, *scales], FLOAT32), **how)


def _scale(size: int, outputs: int, factor: float) -> np.float32:
    """A float32 next to `factor` that gives `outputs`, in whichever precision a runtime multiplies."""
    scale = np.float32(factor)
    while math.floor(size * float(scale)) < outputs:
        scale = np.nextafter(scale, np.float32(math.inf))
    while math.floor(np.float32(size) * scale) > outputs:
        scale = np.nextafter(scale, np.float32(0))
    return scale


def _nearest(g: Graph, y: Tensor, x: Tensor, factors: Any, mode: str) -> str:
    """The layer multiplies by a rounded inverse, as PyTorch does, and Resize divides. They part at ties."""
    name, scales = g.name_of(x), np.ones(x.ndim, FLOAT32)
    for axis in range(2, x.ndim):
        size, outputs, factor = x.shape[axis], y.shape[axis], factors and factors[axis - 2]
        line = to_device(np.arange(size).reshape(1, 1, size), FLOAT32, driver=x.driver)
        picks = kernels.upsample(line, None if factor else outputs, factor, mode).get().ravel().astype(INT64)
        if _resize_picks(picks, size, factor or outputs / size, mode):
            scales[axis] = factor or outputs / size
        else:
            name = g.add("Gather", name, picks, axis=axis)
    if (scales == 1).all():
        return name
    mapping, rounding = ("asymmetric", "floor") if mode == "nearest" else ("half_pixel", "round_prefer_ceil")
    how = {"coordinate_transformation_mode": mapping, "mode": "nearest", "nearest_mode": rounding}
    return g.add("Resize", name, None, scales, **how)


def _resize_picks(picks: NDArray[Any], size: int, scale: float, mode: str) -> bool:
    """Whether Resize picks these pixels in any runtime. Some copy a Tensor that keeps its shape."""
    if float(np.float32(scale)) != scale or (len(picks) == size and scale != 1):
        return False
    places = np.arange(len(picks)) + (0 if mode == "nearest" else 0.5)
    return all(
        np.array_equal(picks, np.floor(np.divide(places, scale, dtype=real))) for real in (FLOAT32, FLOAT64)
    )
