"""Implicit GEMM: any convolution, as products of the GEMM core with no im2col buffer.

The products are stated for images with their channels first. Where an operand has them last, its windows and
the weights run by (tap, channel); where the result has, the product is transposed.
"""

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
from ..gemm.loaders import Loader, im2row, strided
from ..launch import Launch, ceil_div, make_kernel, matrix_for, pack, planned, round_up, vec_size_for
from ..pointwise.elementwise import assign, convert
from ..spatial.windows import Axis
from .problem import Pass, Problem, as_rows, memory_cost

_TAP_RUN = 16
_MMA_SPEEDUP = 8  # of a matrix instruction, over multiply-adds in float32
_WINDOW_COST, _LARGEST_TILE = 16, 128  # multiply-adds for an element of a window, once for so many filters


def applies(p: Problem, dtype: DType, which: Pass) -> bool:
    return True


def cost(target: Target, p: Problem, dtype: DType, which: Pass) -> float:
    k, n = p.channels * math.prod(p.kernel), p.images * p.positions
    if matrix := matrix_for(target, dtype):  # so quick that fetching windows element by element counts
        each = round_up(p.filters, 32) / (_MMA_SPEEDUP if matrix.is_mma else 2)
        each += _WINDOW_COST * ceil_div(p.filters, _LARGEST_TILE)
        products: float = each * round_up(k, 32) * round_up(n, 32)
    elif target.is_gpu:  # tiles have a least size, and windows take integer arithmetic
        products = 1.3 * round_up(p.filters, 32) * round_up(k, 16) * round_up(n, 16)
    else:
        products = (p.filters + PACKING_COST) * k * n
    return p.groups * products + memory_cost(target, p)


def forward(p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    _multiply(_forward(p), weight, x, as_rows(y) if p.channels_last[1] else y, epilogue)


def backward_data(p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None:
    phases = _phases(p)
    if not all(phase.product.k for phase in phases):  # no tap reaches some pixels
        assign(dx, 0)
    taps = weight if p.channels_last[1] else _by_phase(p, weight)
    for phase in (phase for phase in phases if phase.product.k):
        own_taps, own_dx = taps._view((0,), phase.first_weight), dx._view((0,), phase.first_pixel)
        _multiply(phase.product, own_taps, dy, own_dx, Epilogue())


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    gemm(_backward_weights(p), dy, x, dweight)


def _multiply(product: Product, weight: Tensor, images: Tensor, out: Tensor, epilogue: Epilogue) -> None:
    a, b = (images, weight) if product.destination.channels_last else (weight, images)
    gemm(product, a, b, out, epilogue)


def _windows(p: Problem) -> list[Im2colAxis]:
    return [Im2colAxis(a.size, a.outputs, a.taps, a.stride, a.dilation, -a.before) for a in p.axes]


def _pixels(p: Problem, channels: int, pixels: int, is_last: bool, *, k_is_pixels: bool) -> Loader:
    """Images as a matrix of a group's channels and (image, pixel)."""
    if not is_last:
        return planes(p.images, p.groups, channels, pixels, k_major=k_is_pixels)
    shape = p.images * pixels, channels
    return strided(shape, (p.groups * channels, 1), (channels,), k_last=not k_is_pixels)


def _unfolded(
    p: Problem, channels: int, windows: Sequence[Im2colAxis], is_last: bool, *, k_is_pixels: bool
) -> Loader:
    """Their windows, which for a pointwise convolution are the pixels themselves."""
    unfold = im2row if is_last else im2col
    loader = unfold(p.images, p.groups, channels, windows, k_major=k_is_pixels != is_last)
    if not p.is_pointwise:
        return loader
    return _pixels(p, channels, p.pixels, is_last, k_is_pixels=k_is_pixels)._replace(keyed_as=loader.key)


def _strides(p: Problem, channels: int, pixels: int, is_last: bool) -> tuple[int, int, int]:
    """From one image to the next, from one channel, and from one pixel."""
    image = p.groups * channels * pixels
    return (image, 1, p.groups * channels) if is_last else (image, pixels, 1)


@planned
def _forward(p: Problem) -> Product:
    """Filters × (channel, tap), times (channel, tap) × (image, position)."""
    (x_last, y_last), k = p.channels_last, p.channels * math.prod(p.kernel)
    image, filter_, position = _strides(p, p.filters, p.positions, y_last)
    extents, strides = ((), (position,)) if y_last else ((p.positions,), (position, image))
    product = Product(
        p.groups,
        p.filters,
        p.images * p.positions,
        k,
        dense(p.filters, k, k_last=True),
        _unfolded(p, p.channels, _windows(p), x_last, k_is_pixels=False),
        Destination(p.filters * filter_, filter_, extents, strides, bias_stride=p.filters, bias_by_row=True),
        "conv",
        p.family,
    )
    return product.with_channels_last if y_last else product


@planned
def _backward_weights(p: Problem) -> Product:
    """Filters × (image, position), times (image, position) × (channel, tap)."""
    (x_last, y_last), n = p.channels_last, p.channels * math.prod(p.kernel)
    return Product(
        p.groups,
        p.filters,
        n,
        p.images * p.positions,
        _pixels(p, p.filters, p.positions, y_last, k_is_pixels=True),
        _unfolded(p, p.channels, _windows(p), x_last, k_is_pixels=True),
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
    x_last, y_last = p.channels_last
    image, channel, pixel = _strides(p, p.channels, p.pixels, x_last)
    pitches = [pixel * pitch for pitch in contiguous_strides(tuple(axis.size for axis in p.axes))]
    phases = []
    for remainders in itertools.product(*(range(min(axis.stride, axis.size)) for axis in p.axes)):
        windows, first_taps = zip(*map(_phase_axis, p.axes, remainders), strict=True)
        counts = tuple(each.taps for each in windows)
        extents = tuple(each.positions for each in reversed(windows))
        steps = [axis.stride * pitch for axis, pitch in zip(p.axes, pitches, strict=True)]
        digits = extents, (*reversed(steps), image)
        if all(axis.stride == 1 for axis in p.axes) and (x_last or p.is_pointwise):  # no digits for rows
            digits = ((), (pixel,)) if x_last else ((p.pixels,), (pixel, image))
        weights, first_weight = _phase_weights(p, first_taps, counts)
        product = Product(
            p.groups,
            p.channels,
            p.images * math.prod(extents),
            p.filters * math.prod(counts),
            weights,
            _unfolded(p, p.filters, windows, y_last, k_is_pixels=False),
            Destination(p.channels * channel, channel, *digits),
            "conv_backward_data",
            p.family + remainders,
        )
        first_pixel = sum(remainder * pitch for remainder, pitch in zip(remainders, pitches, strict=True))
        phases.append(_Phase(product.with_channels_last if x_last else product, first_pixel, first_weight))
    return phases


def _phase_weights(p: Problem, first_taps: Shape, counts: Shape) -> tuple[Loader, int]:
    """The loader of a phase's taps, and where it starts."""
    k = p.filters * math.prod(counts)
    if not p.channels_last[1]:
        first = _taps_before(p, first_taps, counts) * p.groups * p.filters * p.channels
        return dense(k, p.channels, k_last=False), first
    if counts == p.kernel and p.groups == 1:
        return dense(p.channels, k, k_last=True), 0
    # As (channel, tap, filter) they are channels-last images, of which the phase is one dilated window.
    axes = zip(p.axes, first_taps, counts, strict=True)
    window = [Im2colAxis(axis.taps, 1, count, 1, _tap_step(axis), first) for axis, first, count in axes]
    return im2row(p.channels, p.groups, p.filters, window, k_major=True), 0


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
