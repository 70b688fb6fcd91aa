"""The loaders, each of which presents a tensor as a matrix. core.cl states what they provide."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...opencl.shapes import Shape, contiguous_strides
from ...opencl.symbols import least, lifted
from ..launch.layouts import Axis, merge_axes

_NAMES_IN_KEYS = {"im2col": "window", "general": "strided"}


class Loader(NamedTuple):
    name: str  # also of its .cl file
    k_major: bool
    layout: tuple[tuple[str, Any], ...]  # the fields of its struct
    batch_strides: tuple[int, ...]  # along the product's batch axes
    width: int = 1  # the most elements that a GPU may fetch at once: see `widest`
    rank: int = 0  # of im2col: the spatial axes, and the stride along the innermost
    step: int = 0
    keyed_as: str = ""  # the key of the loader whose place it has taken

    @property
    def key(self) -> str:
        """Its part in the keys of tuning tables, whose words are a file format."""
        name = _NAMES_IN_KEYS.get(self.name, self.name) + (f"{self.rank}d/{self.step}" if self.rank else "")
        return self.keyed_as or f"{name}:{'depth' if self.k_major else 'lines'}"


def _fields(**fields: Any) -> tuple[tuple[str, Any], ...]:
    return tuple(fields.items())


def widest(*sizes: int) -> int:
    """The power of two, up to 8, that divides the length of every contiguous run and every stride."""
    return lifted(math.gcd, 8, *sizes)


def strided(shape: Shape, strides: Sequence[int], batch_strides: tuple[int, ...], *, k_last: bool) -> Loader:
    """A matrix at any strides. Its rows are all axes but the last, which must merge into one or two.

    `k_last` says whether K runs along the last axis.
    """
    (fast, *_), slow = merge_axes(shape[-1:], [strides[-1:]]), merge_axes(shape[:-1], [strides[:-1]])
    k_major = k_last
    if len(slow) == 1 and _spacing(slow[0]) < _spacing(fast):
        fast, slow, k_major = slow[0], [fast], not k_last
    is_contiguous = _spacing(fast) == 0
    layout = _fields(
        fast_extent=fast.size,
        slow_extent=math.prod(axis.size for axis in slow),
        ld=slow[0].strides[0],
        origin=sum(max(size - 1, 0) * max(-stride, 0) for size, (stride,) in (fast, *slow)),
        fast_stride=fast.strides[0],
        inner=slow[0].size,
        outer_stride=slow[-1].strides[0],
    )
    name = "strided" if is_contiguous and len(slow) == 1 else "general"
    row_strides = (axis.strides[0] * least(axis.size - 1, 1) for axis in slow)  # a single row's means nothing
    width = widest(fast.size, *row_strides) if is_contiguous else 1
    return Loader(name, k_major, layout, batch_strides, width)


def _spacing(axis: Axis) -> int:
    """0 if it is contiguous, and the larger the worse it is as a fast axis."""
    return 0 if axis.size == 1 or axis.strides == (1,) else 1 + abs(axis.strides[0])


def dense(rows: int, columns: int, *, k_last: bool) -> Loader:
    """A contiguous (batch, rows, columns) tensor."""
    return strided((rows, columns), (columns, 1), (rows * columns,), k_last=k_last)


def planes(images: int, groups: int, channels: int, pixels: int, *, k_major: bool) -> Loader:
    """An (images, groups, channels, pixels) tensor, with the group as the product's batch."""
    group = channels * pixels
    layout = _fields(image_stride=groups * group, pixels=pixels)
    return Loader("planes", k_major, layout, (group,), widest(pixels))


class Im2colAxis(NamedTuple):
    """Along one axis of `size` pixels, tap t of position p reads origin + p * stride + t * dilation."""

    size: int
    positions: int
    taps: int
    stride: int
    dilation: int
    origin: int


def im2col(images: int, groups: int, channels: int, axes: Sequence[Im2colAxis], *, k_major: bool) -> Loader:
    """The windows of an (images, groups, channels, *sizes) tensor, with the group as the product's batch."""
    sizes, taps = tuple(axis.size for axis in axes), math.prod(axis.taps for axis in axes)
    image_stride, group, channel_stride, *pitches = contiguous_strides((images, groups, channels, *sizes))
    layout = _fields(
        image_stride=image_stride,
        channel_stride=channel_stride,
        taps=taps,
        axis=tuple(reversed(axes)),
        pitch=tuple(reversed(pitches)),
    )
    return Loader("im2col", k_major, layout, (group,), rank=len(axes), step=axes[-1].stride)


def im2row(images: int, groups: int, channels: int, axes: Sequence[Im2colAxis], *, k_major: bool) -> Loader:
    """The same of an (images, *sizes, groups, channels) tensor, on a GPU."""
    image_stride, *pitches, _ = contiguous_strides((images, *(axis.size for axis in axes), groups * channels))
    layout = _fields(
        image_stride=image_stride,
        channels=channels,
        axis=tuple(reversed(axes)),
        pitch=tuple(reversed(pitches)),
    )
    return Loader("im2row", k_major, layout, (channels,), widest(channels), len(axes), axes[-1].stride)
