"""Implicit GEMM: any convolution, as products of the GEMM core with no im2col buffer."""

import itertools
import math
from typing import NamedTuple

from ...opencl import DType, Target, Tensor, View
from ...opencl.shapes import Shape, contiguous_strides
from ..gemm import Destination, Im2colAxis, Product, dense, gemm, im2col, planes
from ..gemm.cpu_schedule import PACKING_COST
from ..gemm.epilogue import Epilogue
from ..launch import ceil_div, planned, round_up
from ..pointwise.elementwise import assign, convert
from ..spatial.windows import Axis
from .problem import Pass, Problem, memory_cost


def applies(p: Problem, dtype: DType, which: Pass) -> bool:
    return True


def cost(target: Target, p: Problem, which: Pass) -> float:
    k, n = p.channels * math.prod(p.kernel), p.images * p.positions
    if target.is_gpu:  # tiles have a least size, and windows take integer arithmetic
        products = 1.3 * round_up(p.filters, 32) * round_up(k, 16) * round_up(n, 16)
    else:
        products = (p.filters + PACKING_COST) * k * n
    return p.groups * products + memory_cost(target, p)


def forward(p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    gemm(_forward(p), weight, x, y, epilogue)


def backward_data(p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None:
    phases = _phases(p)
    if not all(phase.product.k for phase in phases):  # no tap reaches some pixels
        assign(dx, 0)
    for phase in (phase for phase in phases if phase.product.k):
        taps = convert(View(weight._view((0,), phase.first_tap), phase.taps_shape, phase.taps_strides))
        gemm(phase.product, taps, dy, dx._view((0,), phase.first_pixel))


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    gemm(_backward_weights(p), dy, x, dweight)


def _windows(p: Problem) -> list[Im2colAxis]:
    return [Im2colAxis(a.size, a.outputs, a.taps, a.stride, a.dilation, -a.before) for a in p.axes]


@planned
def _forward(p: Problem) -> Product:
    """Filters × (channel, tap), times (channel, tap) × (image, position)."""
    k, positions = p.channels * math.prod(p.kernel), p.positions
    group = p.filters * positions
    return Product(
        p.groups,
        p.filters,
        p.images * positions,
        k,
        dense(p.filters, k, k_last=True),
        im2col(p.images, p.groups, p.channels, _windows(p), k_major=False),
        Destination(
            group, positions, (positions,), (1, p.groups * group), bias_stride=p.filters, bias_by_row=True
        ),
        "conv",
        p.family,
    )


@planned
def _backward_weights(p: Problem) -> Product:
    """Filters × (image, position), times (image, position) × (channel, tap)."""
    n, positions = p.channels * math.prod(p.kernel), p.positions
    return Product(
        p.groups,
        p.filters,
        n,
        p.images * positions,
        planes(p.images, p.groups, p.filters, positions, k_major=True),
        im2col(p.images, p.groups, p.channels, _windows(p), k_major=True),
        Destination(p.filters * n, n),
        "conv_backward_weights",
        p.family,
    )


class _Phase(NamedTuple):
    product: Product
    first_pixel: int
    first_tap: int
    taps_shape: Shape  # (filter, *tap, channel), a view of the weight
    taps_strides: tuple[int, ...]


@planned
def _phases(p: Problem) -> list[_Phase]:
    """Backward-data as gathers. The pixels with one remainder by the stride are all reached by the same
    taps, so for them it is a convolution of dy with those taps at stride 1, which multiplies no zeros."""
    sizes = tuple(axis.size for axis in p.axes)
    pixels, pitches = math.prod(sizes), contiguous_strides(sizes)
    filter_stride, channel_stride, *tap_strides = contiguous_strides((p.filters, p.channels, *p.kernel))
    phases = []
    for remainders in itertools.product(*(range(min(axis.stride, axis.size)) for axis in p.axes)):
        windows, first_taps, tap_steps = zip(*map(_phase_axis, p.axes, remainders), strict=True)
        counts = tuple(each.taps for each in windows)
        k, group = p.filters * math.prod(counts), p.channels * pixels
        extents = tuple(each.positions for each in reversed(windows))
        steps = [axis.stride * pitch for axis, pitch in zip(p.axes, pitches, strict=True)]
        product = Product(
            p.groups,
            p.channels,
            p.images * math.prod(extents),
            k,
            dense(k, p.channels, k_last=False),
            im2col(p.images, p.groups, p.filters, windows, k_major=False),
            Destination(group, pixels, extents, (*reversed(steps), p.groups * group)),
            "conv_backward_data",
            p.family + remainders,
        )
        phases.append(
            _Phase(
                product,
                first_pixel=sum(map(int.__mul__, remainders, pitches)),
                first_tap=sum(map(int.__mul__, first_taps, tap_strides)),
                taps_shape=(p.groups * p.filters, *counts, p.channels),
                taps_strides=(filter_stride, *map(int.__mul__, tap_steps, tap_strides), channel_stride),
            )
        )
    return phases


def _phase_axis(axis: Axis, remainder: int) -> tuple[Im2colAxis, int, int]:
    """The window over dy for the pixels of one remainder, with its first tap and the step between taps."""
    taps = [t for t in range(axis.taps) if (remainder + axis.before - t * axis.dilation) % axis.stride == 0]
    common, first = math.gcd(axis.stride, axis.dilation), taps[0] if taps else 0
    origin = (remainder + axis.before - first * axis.dilation) // axis.stride
    positions = ceil_div(axis.size - remainder, axis.stride)
    over_dy = Im2colAxis(axis.outputs, positions, len(taps), 1, -axis.dilation // common, origin)
    return over_dy, first, axis.stride // common
