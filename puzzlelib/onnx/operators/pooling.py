"""Pooling. What PyTorch's rules cannot express is padded first, or becomes a convolution with ones."""

import math
from collections.abc import Sequence
from typing import Any

from ...kernels.pointwise.ranges import arange
from ...kernels.spatial.windows import Axis
from ...opencl import INT64, Tensor
from ...ops.conv import conv
from ...ops.spatial import adaptive_avg_pool, avg_pool, max_pool
from .indexing import padded
from .node import Node, Run, operator, plain, root, widened
from .window import Window


def _is_plain(axes: Sequence[Axis]) -> bool:
    return all(axis.before == axis.after <= axis.taps // 2 for axis in axes)


def _reaches(axes: Sequence[Axis]) -> list[tuple[int, int]]:
    """The padding that holds every window, and no further one."""
    return [
        (a.before, max((a.outputs - 1) * a.stride + (a.taps - 1) * a.dilation + 1 - a.before - a.size, 0))
        for a in axes
    ]


def _columns(axes: Sequence[Axis], *fields: str) -> list[list[int]]:
    return [[getattr(axis, field) for axis in axes] for field in fields]


def _window_sums(x: Tensor, axes: Sequence[Axis], pads: Any) -> Tensor:
    kernel, strides, dilations = _columns(axes, "taps", "stride", "dilation")
    planes = x.reshape(x.shape[0] * x.shape[1], 1, *x.shape[2:])
    sums = conv(planes, x._new((1, 1, *kernel)).fill(1), None, strides, pads, dilations, 1)
    return sums.reshape(x.shape[:2] + sums.shape[2:])


@operator("MaxPool")
def read_max_pool(node: Node) -> Run:
    node.expect_floats()
    window, ceil_mode, by_columns = Window(node), bool(node.get("ceil_mode", 0)), node.get("storage_order", 0)
    node.dtypes = [node.inputs[0], INT64]

    def run(x: Tensor) -> Any:
        axes, wants_places = window.axes(x.shape[2:], ceil_mode), node.wants(1)
        kernel, strides, pads, dilations = _columns(axes, "taps", "stride", "before", "dilation")
        if _is_plain(axes) and not wants_places:
            rounds_up = ceil_mode and window.auto_pad == "NOTSET"
            return max_pool.apply(x, False, kernel, strides, pads, dilations, rounds_up)[0]
        wide = padded(x, _reaches(axes), -math.inf)
        y, places = max_pool.apply(wide, wants_places, kernel, strides, 0, dilations, False)
        if not wants_places:
            return y
        # The place in x of each element of the padded planes.
        sizes = x.shape[2:]
        table = arange(math.prod(sizes), driver=x.driver)
        table = table.reshape(sizes[::-1]).T if by_columns else table.reshape(sizes)
        starts = arange(0, x.size, math.prod(sizes), driver=x.driver)
        starts = starts.reshape(*x.shape[:2], *(1,) * len(sizes))
        return y, padded(table, _reaches(axes)).reshape(-1)[places] + starts

    return run


@operator("AveragePool")
def average_pool(node: Node) -> Run:
    window, ceil_mode = Window(node), bool(node.get("ceil_mode", 0))
    counts_padding = bool(node.get("count_include_pad", 0))

    def run(x: Tensor) -> Any:
        axes = window.axes(x.shape[2:], ceil_mode)
        if _is_plain(axes) and all(axis.dilation == 1 for axis in axes):
            rounds_up = ceil_mode and window.auto_pad == "NOTSET"
            return avg_pool(x, *_columns(axes, "taps", "stride", "before"), rounds_up, counts_padding, None)
        x = widened(x)
        counted, reaches = x._new((1, 1, *x.shape[2:])).fill(1), _reaches(axes)
        if counts_padding:
            counted = padded(counted, [(axis.before, axis.after) for axis in axes], 1)
            reaches = [
                (0, max(reach - axis.after, 0)) for axis, (_, reach) in zip(axes, reaches, strict=True)
            ]
        return _window_sums(x, axes, _reaches(axes)) / _window_sums(counted, axes, reaches)

    return run


@operator("LpPool")
def lp_pool(node: Node) -> Run:
    window, ceil_mode, p = Window(node), bool(node.get("ceil_mode", 0)), node.get("p", 2)

    def run(x: Tensor) -> Any:
        axes = window.axes(x.shape[2:], ceil_mode)
        return root(_window_sums(abs(x) ** p, axes, _reaches(axes)), p)

    return run


@plain("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return adaptive_avg_pool(x, [1] * (x.ndim - 2))


@plain("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(tuple(range(2, x.ndim)), keepdims=True)
