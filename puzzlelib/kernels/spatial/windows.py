"""The geometry of sliding windows, which convolution and pooling share."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ...errors import ArgumentError
from ...opencl.shapes import Shape, as_integers
from ...opencl.tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int] | Sequence[tuple[int, int]]


def per_axis(name: str, value: Sizes, rank: int, least: int = 1) -> tuple[int, ...]:
    """One integer for each spatial axis, from one for all or one for each."""
    values = as_integers(value, name)
    if len(values) not in (1, rank) or min(values) < least:
        raise ArgumentError(
            f"{name} must be an integer of at least {least}, or {rank} of them, got {value!r}"
        )
    return values * rank if len(values) == 1 else values


def padding_pairs(padding: Padding, rank: int) -> tuple[tuple[int, ...], ...]:
    """The padding before and after each spatial axis."""
    if isinstance(padding, list | tuple) and len(padding) == rank:
        return tuple(per_axis("padding", each, 2, least=0) for each in padding)
    return tuple((each, each) for each in per_axis("padding", padding, rank, least=0))  # type: ignore[arg-type]


class Axis(NamedTuple):
    size: int
    outputs: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int


def xyz(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """Always three, innermost first."""
    return axes[::-1] + (Axis(1, 1, 1, 1, 1, 0, 0),) * (3 - len(axes))


def spatial_rank(shape: Shape) -> int:
    if not 3 <= len(shape) <= 5:
        raise ArgumentError(f"expected (batch, channels) and 1 to 3 spatial axes, got shape {shape}")
    return len(shape) - 2


def slide(
    sizes: Shape, kernel: Sizes, stride: Sizes, padding: Padding, dilation: Sizes, *, ceil_mode: bool = False
) -> tuple[Axis, ...]:
    """Check a window's arguments against an image's sizes, and count its positions."""
    rank = len(sizes)
    kernels, pairs = per_axis("kernel_size", kernel, rank), padding_pairs(padding, rank)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    axes = []
    for size, taps, step, spacing, (before, after) in zip(
        sizes, kernels, strides, dilations, pairs, strict=True
    ):
        room = size + before + after - spacing * (taps - 1) - 1
        outputs = (room + (step - 1 if ceil_mode else 0)) // step + 1
        if ceil_mode and (outputs - 1) * step >= size + before:  # no window starts past the image
            outputs -= 1
        if outputs < 1 or size == 0:
            raise ArgumentError(
                f"an image of size {sizes} is too small for a {kernels} window "
                f"with padding {padding} and dilation {dilation}"
            )
        axes.append(Axis(size, outputs, taps, step, spacing, before, after))
    return tuple(axes)


def hashable(value: Any) -> Any:
    """Lists as tuples, for the caches of plans."""
    try:
        hash(value)
    except TypeError:
        return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value
    return value


def as_planes(x: Tensor) -> Tensor:
    """(batch, channels, *sizes) as a matrix with a row for each plane."""
    return x._view((math.prod(x.shape[:2]), math.prod(x.shape[2:])))
