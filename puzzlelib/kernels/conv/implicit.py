"""Implicit GEMM: any convolution, as products of the GEMM core with no im2col buffer."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ...opencl import DType, Target, Tensor, View
from ...opencl.shapes import Shape, contiguous_strides
from ..cores.tasks import groups_for
from ..gemm import Destination, Im2colAxis, Product, dense, gemm, im2col, planes
from ..gemm.cpu_schedule import PACKING_COST
from ..gemm.epilogue import Epilogue
from ..gemm.loaders import Loader
from ..launch import Launch, ceil_div, make_kernel, pack, planned, round_up, vec_size_for
from ..pointwise.elementwise import assign, convert
from ..spatial.windows import Axis
from .problem import Pass, Problem, memory_cost

_TAP_RUN = 16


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
    taps = _by_phase(p, weight)
    for phase in (phase for phase in phases if phase.product.k):
        gemm(phase.product, taps._view((0,), phase.first_weight), dy, dx._view((0,), phase.first_pixel))


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    gemm(_backward_weights(p), dy, x, dweight)


def _windows(p: Problem) -> list[Im2colAxis]:
    return [Im2colAxis(a.size, a.outputs, a.taps, a.stride, a.dilation, -a.before) for a in p.axes]


def _unfolded(p: Problem, channels: int, windows: Sequence[Im2colAxis], *, k_major: bool) -> Loader:
    """The windows of a pointwise convolution are the pixels themselves."""
    loader = im2col(p.images, p.groups, channels, windows, k_major=k_major)
    if not p.is_pointwise:
        return loader
    return planes(p.images, p.groups, channels, p.pixels, k_major=k_major)._replace(keyed_as=loader.key)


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
        _unfolded(p, p.channels, _windows(p), k_major=False),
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
        _unfolded(p, p.channels, _windows(p), k_major=True),
        Destination(p.filters * n, n),
        "conv_backward_weights",
        p.family,
    )


class _Phase(NamedTuple):
    product: Product
    first_pixel: int
    first_weight: int  # of those that `_by_phase` returns


def _by_phase(p: Problem, weight: Tensor) -> Tensor:
    """As (phase, filter, tap, channel), with the phases in the order of their first taps."""
    taps = math.prod(p.kernel)
    if taps == 1:
        return weight
    if all(_tap_step(axis) == 1 for axis in p.axes):
        shape = p.groups * p.filters, taps, p.channels
        return convert(View(weight, shape, (p.channels * taps, 1, taps)))
    result = weight._new()
    _sort_taps(weight.driver.runtime.target, weight.dtype, p)(weight, result, writes=(result,))
    return result


@planned
def _sort_taps(target: Target, dtype: DType, p: Problem) -> Launch:
    vec_size, taps, filters = vec_size_for(target, dtype, on_gpu=1), math.prod(p.kernel), p.groups * p.filters
    kernel = make_kernel(
        target,
        ("conv/phases.cl",),
        "sort_taps",
        dtype,
        vec_size=vec_size,
        READS_AHEAD=False,
        TAP_RUN=_TAP_RUN,
    )
    vectors, runs = ceil_div(p.channels, vec_size), ceil_div(taps, _TAP_RUN)
    axes = [{"taps": axis.taps, "step": _tap_step(axis)} for axis in reversed(p.axes)]
    axes += [{"taps": 1, "step": 1}] * (3 - len(axes))
    sizes = {"filters": filters, "channels": p.channels, "taps": taps, "vectors": vectors, "runs": runs}
    tasks = filters * runs * vectors
    return Launch(kernel, groups_for(target, tasks), pack(kernel, "Phases", tasks=tasks, axes=axes, **sizes))


def _tap_step(axis: Axis) -> int:
    """From one tap of a phase to the next."""
    return axis.stride // math.gcd(axis.stride, axis.dilation)


@planned
def _phases(p: Problem) -> list[_Phase]:
    """Backward-data as gathers. The pixels with one remainder by the stride are all reached by the same
    taps, so for them it is a convolution of dy with those taps at stride 1, which multiplies no zeros."""
    sizes = tuple(axis.size for axis in p.axes)
    pixels, pitches = math.prod(sizes), contiguous_strides(sizes)
    phases = []
    for remainders in itertools.product(*(range(min(axis.stride, axis.size)) for axis in p.axes)):
        windows, first_taps = zip(*map(_phase_axis, p.axes, remainders), strict=True)
        counts = tuple(each.taps for each in windows)
        k, group = p.filters * math.prod(counts), p.channels * pixels
        extents = tuple(each.positions for each in reversed(windows))
        steps = [axis.stride * pitch for axis, pitch in zip(p.axes, pitches, strict=True)]
        if p.is_pointwise:  # rows of pixels need no digit of their own
            extents, steps = (pixels,), [1]
        product = Product(
            p.groups,
            p.channels,
            p.images * math.prod(extents),
            k,
            dense(k, p.channels, k_last=False),
            _unfolded(p, p.filters, windows, k_major=False),
            Destination(group, pixels, extents, (*reversed(steps), p.groups * group)),
            "conv_backward_data",
            p.family + remainders,
        )
        first_pixel = sum(remainder * pitch for remainder, pitch in zip(remainders, pitches, strict=True))
        first_weight = _taps_before(p, first_taps, counts) * p.groups * p.filters * p.channels
        phases.append(_Phase(product, first_pixel, first_weight))
    return phases


def _taps_before(p: Problem, first_taps: Shape, counts: Shape) -> int:
    """Those of all phases with earlier first taps, as phases.cl counts them."""
    before, outer = 0, 1
    for axis, first, count in zip(p.axes, first_taps, counts, strict=True):
        before = before * axis.taps + outer * sum(tap % _tap_step(axis) < first for tap in range(axis.taps))
        outer *= count
    return before


def _phase_axis(axis: Axis, remainder: int) -> tuple[Im2colAxis, int]:
    """The window over dy for the pixels of one remainder, and its first tap."""
    taps = [t for t in range(axis.taps) if (remainder + axis.before - t * axis.dilation) % axis.stride == 0]
    common, first = math.gcd(axis.stride, axis.dilation), taps[0] if taps else 0
    origin = (remainder + axis.before - first * axis.dilation) // axis.stride
    positions = ceil_div(axis.size - remainder, axis.stride)
    over_dy = Im2colAxis(axis.outputs, positions, len(taps), 1, -axis.dilation // common, origin)
    return over_dy, first
