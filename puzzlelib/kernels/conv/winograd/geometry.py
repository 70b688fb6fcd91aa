"""One pass of a 3×3 convolution as a correlation, as transforms.cl sees it."""

from typing import NamedTuple

from ...launch import ceil_div
from ..problem import Problem

POINTS = 36


class Geometry(NamedTuple):
    images: int
    channels: int
    filters: int
    height: int
    width: int
    top: int
    left: int
    out_height: int
    out_width: int

    @property
    def down(self) -> int:
        return ceil_div(self.out_height, 4)

    @property
    def across(self) -> int:
        return ceil_div(self.out_width, 4)

    @property
    def tiles(self) -> int:
        return self.images * self.down * self.across


def geometry_of(p: Problem, flipped: bool = False) -> Geometry:
    """`flipped` is for backward-data."""
    y, x = p.axes
    if flipped:
        padding = 2 - y.before, 2 - x.before
        return Geometry(p.images, p.filters, p.channels, y.outputs, x.outputs, *padding, y.size, x.size)
    return Geometry(p.images, p.channels, p.filters, y.size, x.size, y.before, x.before, y.outputs, x.outputs)
