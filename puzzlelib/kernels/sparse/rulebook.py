"""Rulebooks: the voxels that a layer makes, and for each of them the voxel under each tap."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...errors import ArgumentError
from ...opencl import INT32, INT64, Kernel, Target, Tensor
from ...opencl.shapes import Shape, pad_shape
from ...opencl.trace import ahead
from ..launch import Launch, ceil_div, group_size, make_kernel, pack, planned
from ..spatial.windows import Sizes, per_axis, slide
from .sites import Sites, expect_keys_fit, sites_among

_CPU_SPAN = 1024  # voxels for one work-item


class Window(NamedTuple):
    kind: Literal["regular", "submanifold", "transposed"]
    taps: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    output_padding: Shape

    def grid_after(self, grid: Shape) -> Shape:
        if len(grid) != 1 + len(self.taps):
            raise ArgumentError(f"expected {len(self.taps)} spatial axes, got the spatial_shape {grid[1:]}")
        if self.kind == "submanifold":
            return grid
        if self.kind == "regular":
            return grid[0], *(axis.outputs for axis in slide(grid[1:], *self[1:5]))
        sizes = [
            (size - 1) * stride - 2 * padding + dilation * (taps - 1) + 1 + extra
            for size, taps, stride, padding, dilation, extra in zip(grid[1:], *self[1:], strict=True)
        ]
        if min(sizes) < 1:
            raise ArgumentError(f"padding {self.padding} leaves nothing of the spatial_shape {grid[1:]}")
        return grid[0], *sizes


def window_of(
    kind: Any,
    rank: int,
    taps: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    output_padding: Sizes = 0,
) -> Window:
    """A submanifold window is centred on tap `taps // 2`, whatever the padding."""
    window = Window(
        kind,
        per_axis("kernel_size", taps, rank),
        per_axis("stride", stride, rank),
        per_axis("padding", padding, rank, least=0),
        per_axis("dilation", dilation, rank),
        per_axis("out_padding", output_padding, rank, least=0),
    )
    if kind != "transposed" and any(window.output_padding):
        raise ArgumentError(f"only a transposed convolution takes out_padding, got {output_padding}")
    if kind != "submanifold":
        is_pointwise = max(window.taps + window.stride) == 1 and not any(
            window.padding + window.output_padding
        )
        return window._replace(kind="submanifold") if is_pointwise else window
    if max(window.stride) > 1:
        raise ArgumentError(f"a submanifold layer keeps its voxels, so its stride is 1, got {stride}")
    centre = (size // 2 * spacing for size, spacing in zip(window.taps, window.dilation, strict=True))
    return window._replace(padding=tuple(centre))


class Neighbors(NamedTuple):
    """Row order[rank] of a result takes row table[tap][rank] of the source, unless that is −1."""

    table: Tensor
    order: Tensor | None
    is_mirrored: bool  # whether the table has the last tap first
    arrangements: dict[Any, Any]  # of the same table


@dataclass(frozen=True, eq=False)
class Rulebook:
    """Its tables are made when they are first needed."""

    inputs: Sites
    outputs: Sites
    window: Window
    is_inverse: bool = False
    _tables: dict[bool, Neighbors] = field(default_factory=dict)

    def inverse(self) -> "Rulebook":
        return Rulebook(self.outputs, self.inputs, self.window, not self.is_inverse, self._tables)

    @ahead()
    def neighbors(self) -> Neighbors:
        """The inputs of each output."""
        window, divides = self.window, (self.window.kind == "transposed") != self.is_inverse
        if divides and window.kind == "submanifold" and all(size % 2 for size in window.taps):
            return self.inverse().neighbors()._replace(is_mirrored=True)
        if divides not in self._tables:
            own, others = self.outputs, self.inputs
            table = own.indices._new((math.prod(window.taps), own.voxels))
            launch = _launch("find_neighbors", window, divides, own, others.voxels, others.grid)
            launch(own.indices, own.order, others.keys, others.order, table, writes=(table,))
            self._tables[divides] = Neighbors(table, own.order, False, {})
        return self._tables[divides]


@ahead()
def rulebook_for(inputs: Sites, window: Window) -> Rulebook:
    """New voxels are in the order of their keys. It waits for their number."""
    grid, divides = window.grid_after(inputs.grid), window.kind == "regular"
    if window.kind == "submanifold":
        return Rulebook(inputs, inputs, window)
    expect_keys_fit(grid)
    keys = inputs.keys._new((math.prod(_reach(window, divides)) * inputs.voxels,), INT64)
    _launch("list_reached", window, divides, inputs, 0, grid)(inputs.indices, keys, writes=(keys,))
    return Rulebook(inputs, sites_among(keys, grid), window)


def _reach(window: Window, divides: bool) -> Shape:
    """The most taps along each axis that lead somewhere from one voxel."""
    axes = zip(window.taps, window.stride, window.dilation, strict=True)
    return tuple(ceil_div(taps, step // math.gcd(step, gap) if divides else 1) for taps, step, gap in axes)


def _launch(function: str, window: Window, divides: bool, own: Sites, others: int, grid: Shape) -> Launch:
    target = own.keys.driver.runtime.target
    groups = ceil_div(own.voxels, group_size(target) if target.is_gpu else _CPU_SPAN)
    kernel = _kernel(target, function, window, divides)
    sizes = dict(zip(("length", "depth", "height", "width"), pad_shape(grid[1:], 4), strict=True))
    return Launch(kernel, groups, pack(kernel, "Search", count=own.voxels, others=others, **sizes))


@planned
def _kernel(target: Target, function: str, window: Window, divides: bool) -> Kernel:
    fields = {"TAPS": window.taps, "STRIDE": window.stride, "DILATION": window.dilation}
    fields |= {"REACH": _reach(window, divides), "PADDING": (0, 0, 0, *window.padding)[-4:]}
    definitions: dict[str, Any] = {
        f"{name}_{axis}": value
        for name, values in fields.items()
        for axis, value in zip("WZYX", pad_shape(values, 4), strict=True)
    }
    definitions |= {
        "AXES": 1 + len(window.taps),
        "DIVIDES": divides,
        "SPAN": 1 if target.is_gpu else _CPU_SPAN,
    }
    return make_kernel(target, ("sparse/rulebook.cl",), function, INT32, vec_size=1, **definitions)
