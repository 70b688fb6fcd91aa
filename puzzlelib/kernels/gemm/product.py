"""The description of a product: its sizes, its two loaders and where its results go."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..launch import divisor, pack_in_order


class Loader(NamedTuple):
    name: str  # also of its .cl file
    depth_fast: bool
    layout: bytes
    width: int = 1  # the elements that a GPU may fetch at once
    rank: int = 0  # of a window: its spatial axes, and its stride along the innermost
    step: int = 0

    def __str__(self) -> str:
        """Part of the keys of tuning tables."""
        geometry = f"{self.rank}d/{self.step}" if self.rank else ""
        return f"{self.name}{geometry}:{'depth' if self.depth_fast else 'lines'}"


def strided(
    lines: int, depth: int, *, depth_fast: bool, pitch: int | None = None, batch_stride: int = 0
) -> Loader:
    """A dense matrix. `pitch` is the stride of its slow axis, by default the length of the fast one."""
    fast, slow = (depth, lines) if depth_fast else (lines, depth)
    layout = pack_in_order(batch_stride, fast, slow, fast if pitch is None else pitch)
    return Loader("strided", depth_fast, layout, width=1 if fast % 4 else 4)


def planes(images: int, groups: int, channels: int, pixels: int, *, depth_fast: bool) -> Loader:
    """An (images, groups, channels, pixels) tensor, with the group as the product's batch."""
    group = channels * pixels
    return Loader(
        "planes", depth_fast, pack_in_order(group, images * pixels, channels, groups * group, divisor(pixels))
    )


class WindowAxis(NamedTuple):
    """Along one axis of `size` pixels, tap t of position p reads origin + p * stride + t * dilation."""

    size: int
    positions: int
    taps: int
    stride: int
    dilation: int
    origin: int


def window(
    images: int, groups: int, channels: int, axes: Sequence[WindowAxis], *, depth_fast: bool
) -> Loader:
    """The windows of an (images, groups, channels, *sizes) tensor, with the group as the product's batch."""
    fields, pixels = [], 1
    for axis in reversed(axes):
        counts = divisor(axis.positions), divisor(axis.taps)
        fields.append((counts, axis.size, pixels, axis.stride, axis.dilation, axis.origin))
        pixels *= axis.size
    positions, taps = math.prod(axis.positions for axis in axes), math.prod(axis.taps for axis in axes)
    group = channels * pixels
    layout = pack_in_order(
        group, images * positions, channels * taps, groups * group, pixels, divisor(taps), fields
    )
    return Loader("window", depth_fast, layout, rank=len(axes), step=axes[-1].stride)


class Destination(NamedTuple):
    """A column is split into digits of `extents`, innermost first. `strides` has one more, for the rest."""

    batch_stride: int
    row_stride: int
    extents: tuple[int, ...] = ()
    strides: tuple[int, ...] = (1,)
    bias_stride: int = 0  # between batches
    bias_by_row: bool = False  # else by column

    def packed(self) -> bytes:
        unused = 3 - len(self.extents)
        extents, strides = self.extents + (1,) * unused, self.strides + (0,) * unused
        return pack_in_order(
            self.batch_stride, self.row_stride, self.bias_stride, map(divisor, extents), strides
        )


class Product(NamedTuple):
    batch: int
    rows: int
    columns: int
    depth: int
    a: Loader
    b: Loader
    destination: Destination
    label: str  # in profiles
    family: tuple[int, ...]  # the sizes that stay when the number or the size of the samples changes

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.rows * self.columns * self.depth


class Partition(NamedTuple):
    """How a schedule cuts a product into tasks."""

    tile_rows: int
    tile_columns: int
    split_depth: int
