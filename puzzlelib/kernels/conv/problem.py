"""The sizes of one convolution."""

import math
from typing import Literal, NamedTuple, TypeAlias

from ...errors import ArgumentError
from ...opencl import DType, Shape, Target, Tensor
from ..launch import matrix_for, planned
from ..spatial.windows import Axis, Padding, Sizes, slide, spatial_rank

_CPU_FMAS_PER_BYTE = 6
_FETCH = 8  # the 16-bit channels in 16 bytes

Pass: TypeAlias = Literal["conv", "conv_backward_data", "conv_backward_weights"]


class Problem(NamedTuple):
    images: int
    groups: int
    channels: int  # of one group, as are the filters
    filters: int
    axes: tuple[Axis, ...]
    # Whether x and dx, and whether y and dy, lie in memory with their channels last. Their shapes stay as
    # they are. Only a compiled plan sets it, on the GPU schedule: see also weight_order.py.
    channels_last: tuple[bool, bool] = (False, False)

    @property
    def kernel(self) -> Shape:
        return tuple(axis.taps for axis in self.axes)

    @property
    def family(self) -> tuple[int, ...]:
        return self.groups, self.channels, self.filters, *self.kernel, *self.channels_last

    @property
    def is_pointwise(self) -> bool:
        """Whether each result depends on its own pixel alone: 1×1, at stride 1, without padding."""
        return all((a.taps, a.stride, a.before, a.after) == (1, 1, 0, 0) for a in self.axes)

    @property
    def positions(self) -> int:
        return math.prod(axis.outputs for axis in self.axes)

    @property
    def pixels(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def output_shape(self) -> Shape:
        return self.images, self.groups * self.filters, *(axis.outputs for axis in self.axes)

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.output_shape) * self.channels * math.prod(self.kernel)

    def gains_from_channels_last(self, target: Target, dtype: DType) -> tuple[bool, bool]:
        """For x and for y: whether a matrix path could then fetch it 16 bytes at a time."""
        if matrix_for(target, dtype) is None or not self.flops:
            return False, False
        return self.channels % _FETCH == 0, self.filters % _FETCH == 0


@planned
def problem_of(x: Shape, weight: Shape, geometry: tuple[Sizes, Padding, Sizes], groups: int) -> Problem:
    if spatial_rank(x) != len(weight) - 2:
        raise ArgumentError(f"a weight of shape {weight} needs an input of {len(weight)} axes, got shape {x}")
    if groups < 1 or weight[0] % groups:
        raise ArgumentError(f"groups={groups} does not divide the {weight[0]} output channels")
    if x[1] != weight[1] * groups:
        raise ArgumentError(f"expected {weight[1] * groups} input channels, got {x[1]} in shape {x}")
    axes = slide(x[2:], weight[2:], *geometry)
    return Problem(x[0], groups, weight[1], weight[0] // groups, axes)


def as_rows(images: Tensor) -> Tensor:
    """Channels-last images as the matrix that they are in memory."""
    return images._view((images.shape[0] * math.prod(images.shape[2:]), images.shape[1]))


def memory_cost(target: Target, p: Problem) -> float:
    """Of moving the images and the results once, in multiply-adds."""
    elements = p.images * p.groups * (p.channels * p.pixels + p.filters * p.positions)
    return 4 * elements * (target.family.fmas_per_byte if target.is_gpu else _CPU_FMAS_PER_BYTE)
