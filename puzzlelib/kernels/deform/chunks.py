"""The sizes of a deformable convolution, and the launchers of the kernels that work on one chunk of it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...opencl import INT32, DType, Target, Tensor, compute_dtype
from ...opencl.dtypes import C_NAMES
from ..conv.problem import Problem
from ..cores.tasks import groups_for
from ..launch import Launch, ceil_div, make_kernel, matrix_for, pack, planned, vec_size_for
from ..launch.grids import evenly, power_of_two
from ..launch.workspaces import Span, deformable_chunk_bytes, spans

_CORNER_BYTES = 128  # for each sample: rows, weights and dots, and their sort
_MOST_MEMBERS = 16  # the work-items that share a sample
_MOST_MEMBERS_IN_PLACE = 4  # there it is neighbouring samples that read neighbouring elements


def sample_dtype(x: Tensor) -> DType:
    """Samples stay 16 bits wide only where that makes their products faster."""
    return x.dtype if matrix_for(x.driver.runtime.target, x.dtype) else compute_dtype(x.dtype)


class Deformation(NamedTuple):
    conv: Problem
    offset_groups: int
    # Not 0 if an image is too large to copy. It is then read in place, and dx is summed in such slices.
    slice_bytes: int = 0

    @property
    def taps(self) -> int:
        return math.prod(self.conv.kernel)

    @property
    def width(self) -> int:
        """Of a segment: channels that are in one group and one offset group."""
        return math.gcd(self.conv.channels, self.conv.groups * self.conv.channels // self.offset_groups)

    def cut(self, like: Tensor) -> Iterator[tuple[Span, list[Span]]]:
        """Runs of images, each with its runs of positions. The runs are of nearly equal lengths."""
        p, itemsize = self.conv, sample_dtype(like).itemsize
        channels, budget = p.groups * p.channels, deformable_chunk_bytes(like.driver.runtime.target)
        each = self.taps * (channels * itemsize + channels // self.width * _CORNER_BYTES)
        each += p.groups * p.filters * itemsize
        images = max(1, budget // max(each * p.positions, 2 * channels * itemsize * p.pixels))
        images = 1 if self.slice_bytes else images
        runs = list(spans(p.positions, evenly(p.positions, max(1, budget // each))))
        return ((run, runs) for run in spans(p.images, evenly(p.images, images)))


class Chunk:
    """Some positions of some images. `offset` and `mask` are those of the whole batch.

    Its corners' `rows` count from `first_row` of the images, and those before that are negative.
    """

    def __init__(
        self,
        how: Deformation,
        images: Span,
        positions: Span,
        offset: Tensor,
        mask: Tensor | None,
        first_row: int = 0,
    ) -> None:
        self._how, self._images, self._positions = how, images, positions
        self._points, real = (self._own(offset), self._own(mask)), compute_dtype(offset.dtype)
        p, self._target, self._dtype = how.conv, offset.driver.runtime.target, offset.dtype
        self.shape = p.groups, images.length * positions.length, how.taps * p.channels  # of its samples
        self._count = math.prod(self.shape) // how.width
        self.rows, self.weights = (offset._new((4 * self._count,), each) for each in (INT32, real))
        self._on_points("find_corners", self._count, first_row)(
            *self._points, self.rows, self.weights, writes=(self.rows, self.weights)
        )

    def samples(self, image: Tensor) -> Tensor:
        """From the images as (groups, images, pixels, channels), or from one in place."""
        samples = image._new(self.shape, sample_dtype(image))
        self._on_rows("blend_corners", image)(image, self.rows, self.weights, samples, writes=(samples,))
        return samples

    def move_points(
        self, image: Tensor, dsamples: Tensor, doffset: Tensor | None, dmask: Tensor | None, blends: bool
    ) -> None:
        """Fill this chunk's part of the two gradients. If it `blends`, `dsamples` then holds the samples."""
        dots, results = self.weights._new(), (self._own(doffset), self._own(dmask))
        weights, writes = (self.weights, (dots, dsamples)) if blends else (None, (dots,))
        self._on_rows("weigh_corners", image)(image, self.rows, weights, dsamples, dots, writes=writes)
        launch = self._on_points("move_points", self.shape[1] * self._how.offset_groups * self._how.taps)
        launch(*self._points, dots, *results, writes=tuple(each for each in results if each is not None))

    def _own(self, x: Tensor | None) -> Tensor | None:
        return (
            None
            if x is None
            else x._view((self._images.length, *x.shape[1:]), self._images.first * math.prod(x.shape[1:]))
        )

    def _on_points(self, function: str, tasks: int, first_row: int = 0) -> Launch:
        chunk = self._how, self._images.length, self._positions, first_row
        return _on_points(self._target, self._dtype, function, tasks, *chunk)

    def _on_rows(self, function: str, image: Tensor) -> Launch:
        dtypes, plane = (
            (image.dtype, sample_dtype(image)),
            self._how.conv.pixels if self._how.slice_bytes else 0,
        )
        return _on_rows(self._target, *dtypes, function, self._how.width, self._count, plane)


@planned
def _on_points(
    target: Target,
    dtype: DType,
    function: str,
    tasks: int,
    how: Deformation,
    images: int,
    positions: Span,
    first_row: int,
) -> Launch:
    kernel, p = make_kernel(target, ("deform/corners.cl",), function, dtype, vec_size=1), how.conv
    segments = p.channels // how.width
    pixel_step, segment_step = (1, how.width * p.pixels) if how.slice_bytes else (segments, 1)
    parameters = pack(
        kernel,
        "Chunk",
        how,
        tasks=tasks,
        first_position=positions.first,
        all_positions=p.positions,
        segments=segments,
        positions=positions.length,
        images=images,
        sharing=p.groups * p.channels // (how.offset_groups * how.width),
        output_width=p.axes[1].outputs,
        kernel_width=p.axes[1].taps,
        y=p.axes[0],
        x=p.axes[1],
        image_step=p.pixels * (p.channels if how.slice_bytes else segments),
        pixel_step=pixel_step,
        segment_step=segment_step,
        first_row=first_row,
    )
    return Launch(kernel, groups_for(target, tasks), parameters)


@planned
def _on_rows(
    target: Target, dtype: DType, sample: DType, function: str, width: int, count: int, plane: int
) -> Launch:
    """`plane` is 0 for images with their channels last."""
    files, vec_size = ("deform/samples.cl",), vec_size_for(target, dtype, on_gpu=4)
    most = _MOST_MEMBERS_IN_PLACE if plane else _MOST_MEMBERS
    members = min(most, power_of_two(ceil_div(width, vec_size))) if target.is_gpu else 1
    kernel = make_kernel(
        target,
        files,
        function,
        dtype,
        vec_size=vec_size,
        READS_AHEAD=False,
        WIDTH=width,
        MEMBERS=members,
        SAMPLE=C_NAMES[sample],
        IN_PLACE=bool(plane),
    )
    return Launch(
        kernel, groups_for(target, count * members), pack(kernel, "Samples", count=count, plane=plane)
    )
