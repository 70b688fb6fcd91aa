"""Convolution, pooling and normalisation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...kernels.norms.response_norm import Response
from ...kernels.spatial.pooling import pooling_axes
from ...kernels.spatial.windows import Axis, slide
from ...opencl import DType, Tensor, compute_dtype
from ...ops.conv import conv, conv_transpose, deform_conv
from ...ops.norms import batch_norm, group_norm, instance_norm, layer_norm, lrn, rms_norm
from ...ops.spatial import avg_pool, max_pool
from ..graph import Graph, integers
from ..operators.node import refuse_if
from .table import writes

_LEFT_ALONE = Axis(size=0, outputs=0, taps=1, stride=1, dilation=1, before=0, after=0)


def _window(axes: Sequence[Axis]) -> dict[str, Any]:
    return {
        "kernel_shape": [axis.taps for axis in axes],
        "strides": [axis.stride for axis in axes],
        "dilations": [axis.dilation for axis in axes],
        "pads": [axis.before for axis in axes] + [axis.after for axis in axes],
    }


def _pool(g: Graph, kind: str, x: Tensor, axes: Sequence[Axis], **attributes: Any) -> str:
    """Runtimes disagree about a window that would start in the padding, so ceil_mode must not make one.

    If one axis needs ceil_mode and another would get such a window, they are pooled in turn.
    """
    rooms = [a.before + a.size + a.after - (a.taps - 1) * a.dilation - 1 for a in axes]
    adds = [(a.outputs - 1) * a.stride > room for a, room in zip(axes, rooms, strict=True)]
    drops = [(a.outputs - 1) * a.stride < room for a, room in zip(axes, rooms, strict=True)]
    if not (any(adds) and any(drops)):
        return g.add(kind, x, ceil_mode=int(any(adds)), **attributes, **_window(axes))
    name = g.name_of(x)
    for ceil_mode in 0, 1:
        own = [a if add == ceil_mode else _LEFT_ALONE for a, add in zip(axes, adds, strict=True)]
        name = g.add(kind, name, ceil_mode=ceil_mode, **attributes, **_window(own))
    return name


@writes(conv)
def write_conv(g: Graph, y: Tensor, x: Tensor, weight: Tensor, bias: Any, *geometry: Any) -> str:
    axes = slide(x.shape[2:], weight.shape[2:], *geometry[:3])
    return g.add("Conv", x, weight, bias, group=geometry[3], **_window(axes))


@writes(conv_transpose)
def write_conv_transpose(
    g: Graph, y: Tensor, x: Tensor, weight: Tensor, bias: Any, shape: Any, *geometry: Any
) -> str:
    axes = slide(shape[2:], weight.shape[2:], *geometry[:3])
    extras = [(a.size + a.before + a.after - (a.taps - 1) * a.dilation - 1) % a.stride for a in axes]
    return g.add("ConvTranspose", x, weight, bias, group=geometry[3], output_padding=extras, **_window(axes))


@writes(deform_conv)
def deform(
    g: Graph, y: Tensor, x: Tensor, offset: Tensor, mask: Any, weight: Tensor, bias: Any, *geometry: Any
) -> str:
    axes = slide(x.shape[2:], weight.shape[2:], *geometry[:3])
    groups = offset.shape[1] // 2 // math.prod(weight.shape[2:])
    return g.add(
        "DeformConv", x, weight, offset, bias, mask, group=geometry[3], offset_group=groups, **_window(axes)
    )


@writes(max_pool)
def write_max_pool(g: Graph, y: Any, x: Tensor, shows_indices: bool, *window: Any) -> str:
    axes = pooling_axes(x.shape, window[:4], window[4])
    return _pool(g, "MaxPool", x, axes)


@writes(avg_pool)
def write_avg_pool(g: Graph, y: Tensor, x: Tensor, *window: Any) -> str:
    kernel, stride, padding, ceil_mode, counts_padding, divisor = window
    refuse_if(divisor is not None, "a divisor_override")
    axes = pooling_axes(x.shape, (kernel, stride, padding, 1), ceil_mode)
    return _pool(g, "AveragePool", x, axes, count_include_pad=int(counts_padding))


def _affine(g: Graph, dtype: DType, weight: Any, bias: Any, shape: Any) -> list[Any]:
    pairs = (weight, 1), (bias, 0)
    return [np.full(shape, value, dtype) if each is None else g.cast(each, dtype) for each, value in pairs]


@writes(batch_norm)
def write_batch_norm(g: Graph, y: Tensor, x: Tensor, weight: Any, bias: Any, *rest: Any) -> str:
    *running, from_batch, _, eps = rest
    refuse_if(from_batch, "the statistics of the batch")
    real = compute_dtype(x.dtype)  # a variance may not fit half
    inputs = [g.cast(x, real), *_affine(g, real, weight, bias, x.shape[1])]
    inputs += [g.cast(each, real) for each in running]
    return g.narrowed(g.add("BatchNormalization", *inputs, epsilon=float(eps)), x.dtype)


@writes(instance_norm)
def write_instance_norm(g: Graph, y: Tensor, x: Tensor, weight: Any, bias: Any, *rest: Any) -> str:
    affine = _affine(g, x.dtype, weight, bias, x.shape[1])
    return g.add("InstanceNormalization", x, *affine, epsilon=float(rest[-1]))


@writes(group_norm)
def write_group_norm(g: Graph, y: Tensor, x: Tensor, weight: Any, bias: Any, groups: int, eps: float) -> str:
    rows = g.reshape(x, len(x), groups, x.size // len(x) // groups)
    neutral = _affine(g, x.dtype, None, None, groups)
    name = g.reshape(g.add("InstanceNormalization", rows, *neutral, epsilon=float(eps)), *x.shape)
    for kind, parameter in ("Mul", weight), ("Add", bias):
        if parameter is not None:
            name = g.add(kind, name, g.reshape(g.cast(parameter, x.dtype), -1, *(1,) * (x.ndim - 2)))
    return name


@writes(layer_norm)
def write_layer_norm(g: Graph, y: Tensor, x: Tensor, weight: Any, bias: Any, shape: Any, eps: float) -> str:
    affine = _affine(g, x.dtype, weight, bias, shape)
    return g.add("LayerNormalization", x, *affine, axis=-len(shape), epsilon=float(eps))


@writes(rms_norm)
def write_rms_norm(g: Graph, y: Tensor, x: Tensor, weight: Any, shape: Any, eps: float | None) -> str:
    real = compute_dtype(x.dtype)
    wide, epsilon = g.cast(x, real), np.array(np.finfo(real).eps if eps is None else eps, real)
    squares = g.add("ReduceMean", g.add("Mul", wide, wide), integers(*range(-len(shape), 0)))
    name = g.add("Div", wide, g.add("Sqrt", g.add("Add", squares, epsilon)))
    name = name if weight is None else g.add("Mul", name, weight)
    return g.narrowed(name, x.dtype)


@writes(lrn)
def write_lrn(
    g: Graph, y: Tensor, x: Tensor, size: int, response: Response, mode: str, lead: int | None
) -> str:
    refuse_if(
        mode != "cross" or lead not in (None, (size - 1) // 2), "a window within maps, or one of even size"
    )
    alpha, beta, k = map(float, response)
    images = x if x.ndim == 4 else g.reshape(x, *x.shape[:2], 1, math.prod(x.shape[2:]))
    name = g.add("LRN", images, size=size, alpha=alpha, beta=beta, bias=k)
    return name if x.ndim == 4 else g.reshape(name, *x.shape)
