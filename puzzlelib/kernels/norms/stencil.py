"""The launcher of stencil.cl, which applies an operation to the window around each element."""

import math
from typing import NamedTuple

from ...errors import ArgumentError
from ...opencl import DType, Target
from ...opencl.shapes import Shape, as_integers
from ..launch import Launch, ceil_div, groups_to_fill, make_kernel, pack, planned, vec_size_for

_CPU_SPAN = 256  # the columns of one work-item
_LARGEST_WINDOW = 127


class Stencil(NamedTuple):
    name: str
    kept: int  # vectors for each element
    sums: int  # and for each column
    mirrored: bool = False


class Window(NamedTuple):
    """Over a Tensor that is seen as (planes, height, width). Pairs are (y, x)."""

    shape: Shape
    taps: tuple[int, int]
    lead: tuple[int, int]  # the taps before the element
    include_pad: bool = True

    @property
    def size(self) -> int:
        return math.prod(self.taps)


def window_over(
    shape: Shape, size: int, across: bool, lead: int | None = None, include_pad: bool = True
) -> Window:
    """A window `across` the channels of (batch, channels, ...), or else within each map."""
    size, lead = as_integers([size, (size - 1) // 2 if lead is None else lead], "the window's size and lead")
    if not 1 <= size <= _LARGEST_WINDOW:
        raise ArgumentError(f"size must be from 1 to {_LARGEST_WINDOW}, got {size}")
    if not 0 <= lead < size:
        raise ArgumentError(f"a window of {size} has 0 to {size - 1} taps before its element, got {lead}")
    if across:
        if len(shape) < 2:
            raise ArgumentError(f"expected a (batch, channels, ...) input, got shape {shape}")
        return Window((*shape[:2], math.prod(shape[2:])), (size, 1), (lead, 0))
    if len(shape) not in (3, 4):
        raise ArgumentError(f"expected (batch, channels) and 1 or 2 spatial axes, got shape {shape}")
    planes = shape[0] * shape[1]
    if len(shape) == 3:
        return Window((planes, 1, shape[2]), (1, size), (0, lead), include_pad)
    return Window((planes, *shape[2:]), (size, size), (lead, lead), include_pad)


@planned
def plan_stencil(target: Target, stencil: Stencil, dtype: DType, window: Window) -> Launch:
    (planes, height, width), (taps_y, taps_x) = window.shape, window.taps
    vec_size, halo = vec_size_for(target, dtype, on_gpu=1), taps_x - 1
    kernel = make_kernel(
        target,
        ("norms/stencil.cl",),
        "stencil",
        dtype,
        vec_size=vec_size,
        label=stencil.name,
        OP=stencil.name,
        KEPT=stencil.kept,
        SUMS=stencil.sums,
        READS_AHEAD=False,
        MIRRORED=stencil.mirrored,
        TAPS_Y=taps_y,
        TAPS_X=taps_x,
        KEPT_ROWS=taps_y if target.is_gpu else 1 << taps_y.bit_length(),
        LEAD_Y=window.lead[0],
        LEAD_X=window.lead[1],
        VECTORS=1 if target.is_gpu else _CPU_SPAN // vec_size,
    )
    vectors = 1 if target.is_gpu else ceil_div(min(max(width, 1) + halo, _CPU_SPAN), vec_size)
    useful = kernel.group_size * vectors * vec_size - halo
    if useful < 1:
        raise ArgumentError(f"this device's windows are at most {kernel.group_size} wide, got {taps_x}")
    slots = width + halo if target.is_gpu else ceil_div(width, useful)

    # A strip reads the rows above and below it again, so planes are cut only to fill the device.
    to_fill = ceil_div(groups_to_fill(target) * kernel.group_size, max(planes * slots, 1))
    strip = max(1, min(height, max(height // to_fill, taps_y)))
    strips = ceil_div(height, strip)
    units = planes * strips if width else 0
    if units * slots + kernel.group_size >= 1 << 31:
        raise ArgumentError(f"{planes} maps of {height}×{width} are too many for one call: split the batch")
    ahead = ceil_div(2 * _CPU_SPAN, vectors * vec_size) * width
    sizes = {"height": height, "width": width, "strip": strip, "strips": strips, "units": units}
    grid = pack(kernel, "Grid", window, vectors=vectors, useful=useful, ahead=ahead, slots=slots, **sizes)
    return Launch(kernel, ceil_div(units * slots, useful if target.is_gpu else 1), grid)
