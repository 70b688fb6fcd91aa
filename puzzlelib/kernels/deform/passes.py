"""Both passes. Inside, the channels are last, so that they share each sample's corners and weights.

An image whose copies would not fit their workspace is read in place, and slices.py gives its gradient.
"""

import math
from collections.abc import Sequence

from ...errors import ArgumentError
from ...opencl import Shape, Tensor, View, compute_dtype
from ..conv.problem import problem_of
from ..cores.map import Map
from ..cores.segments import scatter_sum
from ..gemm import Destination, Product, dense, gemm, matmul
from ..gemm.epilogue import Epilogue
from ..launch import expect_floats, expect_shape, planned, unrecorded
from ..launch.workspaces import Span, deformable_image_bytes
from ..pointwise.elementwise import assign, convert
from ..reducing.reductions import total
from ..spatial.windows import Sizes, hashable
from .chunks import Chunk, Deformation, sample_dtype
from .slices import sum_in_slices


@unrecorded
def modulated_deform_conv2d(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """A convolution whose taps are moved by `offset`, sampled bilinearly, and scaled by `mask`.

    `offset` is (batch, offset groups · taps · 2, height', width'), with each tap's rows before its columns.
    `mask` has half as many channels, or is None. A point that is not strictly between −1 and the image's size
    gives 0 and has no gradient, and so does one that is NaN.
    """
    how = deformation_of(x, offset, mask, weight, (stride, padding, dilation), groups)
    expect_floats(x=x, bias=bias)
    expect_shape("bias", bias, weight.shape[:1])
    return forward_pass(how, x, offset, mask, weight, bias)


def forward_pass(
    how: Deformation, x: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, bias: Tensor | None
) -> Tensor:
    y, filters = x._new(how.conv.output_shape), _taps_first(how, weight)
    for images, runs in how.cut(x):
        image = _to_sample(how, x, images)
        for positions in runs:
            chunk, part = Chunk(how, images, positions, offset, mask), _part(how, y, images, positions)
            _multiply_into(part, filters, chunk.samples(image), bias)
    return y


def _multiply_into(part: View, filters: Tensor, samples: Tensor, bias: Tensor | None) -> None:
    if part.tensor.dtype == samples.dtype:
        gemm(
            _product(part.shape, part.strides, filters.shape[2]),
            filters,
            samples,
            part.tensor,
            Epilogue(bias),
        )
        return
    # The core stores the type that it reads, and samples are wider than a half result.
    sums = matmul(filters, samples, transpose_b=True)._view(part.shape)
    shift = 0 if bias is None else bias._view((*part.shape[:2], 1, 1))
    Map("pointwise/elementwise.cl", "add")((sums, shift), part)


@planned
def _product(shape: Shape, strides: tuple[int, ...], k: int) -> Product:
    """Filters × (tap, channel), times the transposed samples, for a `_part` of this shape and strides."""
    (groups, filters, images, positions), (group, row, image, _) = shape, strides
    a, b = dense(filters, k, k_last=True), dense(images * positions, k, k_last=True)
    destination = Destination(group, row, (positions,), (1, image), bias_stride=filters, bias_by_row=True)
    return Product(groups, filters, images * positions, k, a, b, destination, "matmul", (k, filters))


@unrecorded
def modulated_deform_conv2d_backward(
    dy: Tensor,
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    wanted: Sequence[bool] = (True,) * 5,
) -> tuple[Tensor | None, ...]:
    """The gradients of x, offset, mask, weight and bias, or None for those not `wanted`."""
    how = deformation_of(x, offset, mask, weight, (stride, padding, dilation), groups)
    expect_floats(x=x, dy=dy)
    expect_shape("dy", dy, how.conv.output_shape)
    if len(wanted) != 5:
        raise ArgumentError(f"wanted has an entry for each of x, offset, mask, weight and bias, got {wanted}")
    return backward_pass(how, dy, x, offset, mask, weight, wanted)


def backward_pass(
    how: Deformation,
    dy: Tensor,
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    p, real, narrow = how.conv, compute_dtype(x.dtype), sample_dtype(x)
    dx, doffset, dmask = (
        each._new() if each is not None and wish else None
        for each, wish in zip((x, offset, mask), wanted, strict=False)
    )
    if dx is not None and how.slice_bytes:
        sum_in_slices(how, dy, offset, mask, weight, dx)
    moves, scatters = doffset is not None or dmask is not None, dx is not None and not how.slice_bytes
    filters = _taps_first(how, weight) if moves or scatters else None
    dfilters = x._new((p.groups, p.filters, how.taps * p.channels), real) if wanted[3] else None
    if dfilters is not None and not p.images * p.positions:
        assign(dfilters, 0)

    def go_back(images: Span, positions: Span, image: Tensor, dimage: Tensor | None) -> Tensor | None:
        """`dimage` with this chunk's share. The first chunk makes it."""
        chunk = Chunk(how, images, positions, offset, mask)
        gradient = convert(_part(how, dy, images, positions), narrow)._view(
            (p.groups, p.filters, chunk.shape[1])
        )
        samples = None
        if filters is not None:
            dsamples = matmul(gradient, filters, transpose_a=True)
            if scatters:
                rows = dsamples._view((dsamples.size // how.width, how.width))
                dimage = scatter_sum(rows, chunk.rows, image.size // how.width, chunk.weights, onto=dimage)
                del rows
            if moves:
                chunk.move_points(image, dsamples, doffset, dmask, blends=dfilters is not None)
                samples = dsamples
            del dsamples  # or the samples would come on top of them
        if dfilters is not None:
            samples = chunk.samples(image) if samples is None else samples
            _add_product(dfilters, gradient, samples, is_first=images.first + positions.first == 0)
        return dimage

    for images, runs in how.cut(x) if scatters or any(wanted[1:4]) else ():
        image, dimage = _to_sample(how, x, images), None
        for positions in runs:
            dimage = go_back(images, positions, image, dimage)
        if dx is not None and dimage is not None:
            shape = images.length, p.groups, p.channels, p.pixels
            strides = p.pixels * p.channels, dimage.size // p.groups, 1, p.channels
            assign(dx._view(shape, images.first * math.prod(x.shape[1:])), View(dimage, shape, strides))
        del image, dimage
    dweight = None
    if dfilters is not None:
        dweight = convert(_swapped(dfilters, how.taps, p.channels), x.dtype)._view(weight.shape)
    # In two stages, whose shorter chains of additions round less.
    dbias = total(total(dy, (2, 3), dtype=real), 0, dtype=x.dtype) if wanted[4] else None
    return dx, doffset, dmask, dweight, dbias


def _add_product(sums: Tensor, a: Tensor, b: Tensor, is_first: bool) -> None:
    if a.dtype == sums.dtype:
        matmul(a, b, beta=float(not is_first), out=sums)
    else:  # in the operands' type, small shares would be lost beside a large sum
        Map("pointwise/elementwise.cl", "add")((matmul(a, b), 0 if is_first else sums), sums)


def deformation_of(
    x: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, geometry: tuple[Sizes, ...], groups: int
) -> Deformation:
    expect_floats(offset=offset, x=x, mask=mask, weight=weight)
    if x.ndim != 4 or not weight.size:
        raise ArgumentError(
            f"expected a (batch, channels, height, width) input and a weight, "
            f"got shapes {x.shape} and {weight.shape}"
        )
    p = problem_of(x.shape, weight.shape, hashable(geometry), groups)
    taps = p.kernel[0] * p.kernel[1]
    offset_groups = max(1, offset.shape[1] // (2 * taps)) if offset.ndim == 4 else 1

    def shape(numbers: int) -> Shape:
        return x.shape[0], numbers * taps * offset_groups, *p.output_shape[2:]

    if offset.shape != shape(2):
        raise ArgumentError(
            f"offset must have shape {shape(2)}, with {2 * taps} channels for each offset group, "
            f"got {offset.shape}"
        )
    if x.shape[1] % offset_groups:
        raise ArgumentError(
            f"an offset of shape {offset.shape} has {offset_groups} groups of {2 * taps} channels, "
            f"which do not divide the {x.shape[1]} input channels"
        )
    expect_shape("mask", mask, shape(1))
    limit = deformable_image_bytes(x.driver.runtime.target)
    copies = 2 * math.prod(x.shape[1:]) * sample_dtype(x).itemsize
    return Deformation(p, offset_groups, limit if copies > limit else 0)


def _taps_first(how: Deformation, weight: Tensor) -> Tensor:
    """(groups, filters, taps · channels)."""
    p = how.conv
    return convert(_swapped(weight, p.channels, how.taps), sample_dtype(weight))._view(
        (p.groups, p.filters, how.taps * p.channels)
    )


def _swapped(x: Tensor, rows: int, columns: int) -> View:
    return View(x, (x.size // (rows * columns), columns, rows), (rows * columns, 1, columns))


def _to_sample(how: Deformation, x: Tensor, images: Span) -> Tensor:
    """The images as their chunks read them."""
    p, image = how.conv, math.prod(x.shape[1:])
    own = x._view((images.length, image), images.first * image)
    if how.slice_bytes:
        return own
    strides = p.channels * p.pixels, image, 1, p.pixels
    return convert(View(own, (p.groups, images.length, p.pixels, p.channels), strides), sample_dtype(x))


def _part(how: Deformation, y: Tensor, images: Span, positions: Span) -> View:
    """A chunk's share of the output, as (groups, filters, images, positions)."""
    p, image = how.conv, math.prod(y.shape[1:])
    corner = y._view((0,), images.first * image + positions.first)
    strides = p.filters * p.positions, p.positions, image, 1
    return View(corner, (p.groups, p.filters, images.length, positions.length), strides)
