"""The input's gradient for images that are too large to copy.

Any point may reach any pixel, so a sum is complete only after all positions. But channels do not mix: a
slice of them is a smaller deformable convolution, whose sums fit the workspace.
"""

import math
from collections.abc import Iterator

from ...opencl import Tensor, View, compute_dtype
from ..cores.segments import scatter_sum
from ..gemm import matmul
from ..launch.grids import evenly
from ..launch.workspaces import Span, spans
from ..pointwise.elementwise import assign, convert
from .chunks import Chunk, Deformation


def sum_in_slices(
    how: Deformation, dy: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, dx: Tensor
) -> None:
    p, real = how.conv, compute_dtype(dx.dtype)
    most, points = max(1, how.slice_bytes // real.itemsize), how.taps * p.positions
    for channels in _slices(how, max(1, most // p.pixels)):
        groups, (group, within) = max(1, channels.length // p.channels), divmod(channels.first, p.channels)
        part = Deformation(p._replace(images=1, groups=groups, channels=channels.length // groups), 1)
        filter_size = p.channels * how.taps
        corner = weight._view((0,), group * p.filters * filter_size + within * how.taps)
        shape = groups, p.filters, how.taps, part.width
        filters = convert(View(corner, shape, (p.filters * filter_size, filter_size, 1, how.taps)), real)
        filters = filters._view((groups, p.filters, how.taps * part.width))
        offset_group = channels.first * how.offset_groups // dx.shape[1]
        for image in range(p.images):
            first_point = (image * how.offset_groups + offset_group) * points
            _sum_slice(
                part,
                dy._view(
                    (groups, p.filters, p.positions), (image * p.groups + group) * p.filters * p.positions
                ),
                offset._view((1, 2 * points), 2 * first_point),
                None if mask is None else mask._view((1, points), first_point),
                filters,
                dx._view((channels.length, p.pixels), (image * dx.shape[1] + channels.first) * p.pixels),
                most,
            )


def _slices(how: Deformation, most: int) -> Iterator[Span]:
    """Runs of channels that share their offsets: whole groups, or else parts of one."""
    p = how.conv
    channels = p.groups * p.channels
    run, unit = (
        (channels // how.offset_groups, p.channels) if how.width == p.channels <= most else (how.width, 1)
    )
    step = evenly(run // unit, most // unit) * unit
    for first in range(0, channels, run):
        yield from (Span(first + each.first, each.length) for each in spans(run, step))


def _sum_slice(
    part: Deformation, dy: Tensor, offset: Tensor, mask: Tensor | None, filters: Tensor, dx: Tensor, most: int
) -> None:
    """Only a single channel may have more than `most` elements."""
    p, width = part.conv, part.width
    ((image, runs),) = part.cut(filters)

    def add_up(sums: Tensor, first_pixel: int) -> None:
        assign(sums, 0)
        for positions in runs:
            chunk = Chunk(part, image, positions, offset, mask, first_pixel)
            shape, strides = (*dy.shape[:2], positions.length), (math.prod(dy.shape[1:]), p.positions, 1)
            gradient = convert(View(dy._view((0,), positions.first), shape, strides), filters.dtype)
            rows = matmul(gradient, filters, transpose_a=True)._view((math.prod(chunk.shape) // width, width))
            scatter_sum(rows, chunk.rows, sums.shape[0], chunk.weights, onto=sums)
            del chunk, gradient, rows  # or the next ones would come on top of them

    if width == 1 and dx.dtype == filters.dtype:  # its layout and its type are those of the sums
        add_up(dx._view((dx.size, 1)), 0)
        return
    # Sums in 16 bits would lose small shares. So a channel that does not fit goes over all positions again
    # for each band of its pixels.
    for band in spans(p.pixels, evenly(p.pixels, most)):
        sums, shape = filters._new((p.groups * band.length, width)), (p.groups, width, band.length)
        add_up(sums, band.first)
        assign(dx._view(shape, band.first), View(sums, shape, (band.length * width, 1, width)))
        del sums
