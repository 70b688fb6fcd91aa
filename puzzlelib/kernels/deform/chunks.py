"""The sizes of a deformable convolution, and the launchers of the kernels that work on one chunk of it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...opencl import INT32, DType, Target, Tensor, compute_dtype
from ..conv.problem import Problem
from ..cores.tasks import groups_for
from ..launch import Launch, ceil_div, make_kernel, matrix_for, pack, planned, vec_size_for
from ..launch.grids import evenly, power_of_two
from ..launch.primitive import pack_number
from ..launch.workspaces import Span, deformable_chunk_bytes, spans

_CORNER_BYTES = 128  # for each sample: rows, weights and dots, and their sort
_MOST_MEMBERS = 16  # the work-items that share a sample


def sample_dtype(x: Tensor) -> DType:
    """Samples stay 16 bits wide only where that makes their products faster."""
    return x.dtype if matrix_for(x.driver.runtime.target, x.dtype) else compute_dtype(x.dtype)


class Deformation(NamedTuple):
    conv: Problem
    offset_groups: int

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
        runs = list(spans(p.positions, evenly(p.positions, max(1, budget // each))))
        return ((run, runs) for run in spans(p.images, evenly(p.images, images)))


class Chunk:
    """Some positions of some images. `offset` and `mask` are those of the whole batch."""

    def __init__(
        self, how: Deformation, images: Span, positions: Span, offset: Tensor, mask: Tensor | None
    ) -> None:
        self._how, self._images, self._positions = how, images, positions
        self._points, real = (self._own(offset), self._own(mask)), compute_dtype(offset.dtype)
        p, self._target, self._dtype = how.conv, offset.driver.runtime.target, offset.dtype
        self.shape = p.groups, images.length * positions.length, how.taps * p.channels  # of its samples
        self._count = math.prod(self.shape) // how.width
        self.rows, self.weights = (offset._new((4 * self._count,), each) for each in (INT32, real))
        self._on_points("find_corners", self._count)(
            *self._points, self.rows, self.weights, writes=(self.rows, self.weights)
        )

    def samples(self, image: Tensor) -> Tensor:
        """From the images as (groups, images, pixels, channels)."""
        samples = image._new(self.shape)
        self._on_rows("blend_corners", image.dtype)(
            image, self.rows, self.weights, samples, writes=(samples,)
        )
        return samples

    def move_points(
        self, image: Tensor, dsamples: Tensor, doffset: Tensor | None, dmask: Tensor | None, blends: bool
    ) -> None:
        """Fill this chunk's part of the two gradients. If it `blends`, `dsamples` then holds the samples."""
        dots, results = self.weights._new(), (self._own(doffset), self._own(dmask))
        weights, writes = (self.weights, (dots, dsamples)) if blends else (None, (dots,))
        self._on_rows("weigh_corners", image.dtype)(image, self.rows, weights, dsamples, dots, writes=writes)
        launch = self._on_points("move_points", self.shape[1] * self._how.offset_groups * self._how.taps)
        launch(*self._points, dots, *results, writes=tuple(each for each in results if each is not None))

    def _own(self, x: Tensor | None) -> Tensor | None:
        return (
            None
            if x is None
            else x._view((self._images.length, *x.shape[1:]), self._images.first * math.prod(x.shape[1:]))
        )

    def _on_points(self, function: str, tasks: int) -> Launch:
        chunk = self._how, self._images.length, self._positions
        return _on_points(self._target, self._dtype, function, tasks, *chunk)

    def _on_rows(self, function: str, dtype: DType) -> Launch:
        return _on_rows(self._target, dtype, function, self._how.width, self._count)


@planned
def _on_points(
    target: Target, dtype: DType, function: str, tasks: int, how: Deformation, images: int, positions: Span
) -> Launch:
    kernel, p = make_kernel(target, ("deform/corners.cl",), function, dtype, vec_size=1), how.conv
    parameters = pack(
        kernel,
        "Chunk",
        how,
        tasks=tasks,
        first_position=positions.first,
        all_positions=p.positions,
        segments=p.channels // how.width,
        positions=positions.length,
        images=images,
        sharing=p.groups * p.channels // (how.offset_groups * how.width),
        output_width=p.axes[1].outputs,
        kernel_width=p.axes[1].taps,
        y=p.axes[0],
        x=p.axes[1],
    )
    return Launch(kernel, groups_for(target, tasks), parameters)


@planned
def _on_rows(target: Target, dtype: DType, function: str, width: int, count: int) -> Launch:
    files, vec_size = ("deform/samples.cl",), vec_size_for(target, dtype, on_gpu=4)
    members = min(_MOST_MEMBERS, power_of_two(ceil_div(width, vec_size))) if target.is_gpu else 1
    kernel = make_kernel(
        target, files, function, dtype, vec_size=vec_size, READS_AHEAD=False, WIDTH=width, MEMBERS=members
    )
    return Launch(kernel, groups_for(target, count * members), pack_number(count, INT32))
