"""Nearest, linear and cubic resizing of (batch, channels, *sizes) Tensors in 1 to 3 dimensions."""

import math
import numbers
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ...errors import ArgumentError, DTypeError
from ...opencl.shapes import Shape, ShapeLike, as_shape
from ...opencl.tensor import Tensor
from ..launch import expect_floats, expect_shape, planned, unrecorded
from .resample.core import resample
from .resample.rules import Rule
from .windows import Sizes, per_axis, spatial_rank

Scales: TypeAlias = float | Sequence[float]

_MODES = ("nearest", "nearest-exact", "linear", "cubic")

# Adding this and truncating rounds halves up. With 0.5, the float32 just below 0.5 would go up as well.
_ALMOST_HALF = float(np.nextafter(np.float32(0.5), np.float32(0)))


@unrecorded
def upsample(
    x: Tensor,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
) -> Tensor:
    """`x` with its spatial axes resized to `size`, or to the floor of their sizes times `scale_factor`.

    With s = 1 / scale_factor, or else inputs / outputs, output i of an axis is the input at:

    | mode            |                       | with align_corners, s = (inputs - 1) / (outputs - 1) |
    | "nearest"       | floor(i * s)          | round(i * s), halves up, as in TensorFlow            |
    | "nearest-exact" | floor((i + 0.5) * s)  | refused                                              |
    | "linear"        | (i + 0.5) * s - 0.5   | i * s                                                |

    "cubic" has the positions of "linear", and the weights of PyTorch's bicubic mode.
    """
    expect_floats(x=x)
    sizes, factors = resolve_sizes(x.shape, size, scale_factor)
    rule, y = _rule(x.shape[2:], sizes, factors, mode, align_corners), x._new(x.shape[:2] + sizes)
    resample("upsample", rule, x, y, backward=False)
    return y


@unrecorded
def upsample_backward(
    dy: Tensor,
    input_shape: ShapeLike,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
) -> Tensor:
    """The gradient of `upsample`, given the same arguments. Without a scale, `size` defaults to dy's."""
    expect_floats(dy=dy)
    shape = as_shape(input_shape)
    if size is None and scale_factor is None:
        size = dy.shape[-spatial_rank(shape) :]
    sizes, factors = resolve_sizes(shape, size, scale_factor)
    expect_shape("dy", dy, shape[:2] + sizes)
    rule, dx = _rule(shape[2:], sizes, factors, mode, align_corners), dy._new(shape)
    resample("upsample_backward", rule, dy, dx, backward=True)
    return dx


def resolve_sizes(
    shape: Shape, size: Sizes | None, scale_factor: Scales | None
) -> tuple[Shape, tuple[float, ...] | None]:
    """The spatial sizes of the output, and the scale of each axis if that is what was given."""
    rank = spatial_rank(shape)
    if size is not None and scale_factor is None:
        sizes, factors = per_axis("size", size, rank), None
    elif size is None and scale_factor is not None:
        scales = as_scales(scale_factor)
        factors = scales if isinstance(scales, tuple) else (scales,) * rank
        if len(factors) != rank:
            raise ArgumentError(f"scale_factor must be one number or {rank} of them, got {scale_factor!r}")
        sizes = tuple(math.floor(own * factor) for own, factor in zip(shape[2:], factors, strict=True))
    else:
        raise ArgumentError(f"give either size or scale_factor, got {size=} and {scale_factor=}")
    if 0 in shape[2:] + sizes:
        raise ArgumentError(f"cannot resize planes of size {shape[2:]} to {sizes}: neither may be empty")
    return sizes, factors


def as_scales(scale_factor: Scales) -> float | tuple[float, ...]:
    factors = tuple(scale_factor) if isinstance(scale_factor, Sequence) else (scale_factor,)
    if not all(isinstance(factor, numbers.Real) for factor in factors):
        raise DTypeError(f"scale_factor must be a number or a sequence of numbers, got {scale_factor!r}")
    if not all(0 < factor < math.inf for factor in factors):
        raise ArgumentError(f"scale_factor must be positive and finite, got {scale_factor!r}")
    return tuple(map(float, factors)) if isinstance(scale_factor, Sequence) else float(scale_factor)


@planned
def _rule(inputs: Shape, outputs: Shape, factors: tuple[float, ...] | None, mode: str, aligned: bool) -> Rule:
    if mode not in _MODES:
        raise ArgumentError(f"mode must be one of {_MODES}, got {mode!r}")
    if aligned and mode == "nearest-exact":
        raise ArgumentError("align_corners goes with every mode but 'nearest-exact'")

    def scale_of(axis: int) -> float:
        if aligned:
            return (inputs[axis] - 1) / (outputs[axis] - 1) if outputs[axis] > 1 else 0
        # PyTorch does not interpolate along an axis that keeps its size, whatever the factor. In cubic mode,
        # all axes must keep theirs.
        keeps = {"linear": inputs[axis] == outputs[axis], "cubic": inputs == outputs}.get(mode)
        if factors is None or keeps:
            return inputs[axis] / outputs[axis]
        return 1 / factors[axis]

    scales = tuple(map(scale_of, range(len(inputs))))
    if mode in ("linear", "cubic"):
        rule = Rule("linear" if mode == "linear" else "cubic", scales)
        return rule if aligned else rule._replace(before=0.5, after=-0.5)
    before, after = 0.5 if mode == "nearest-exact" else 0, _ALMOST_HALF if aligned else 0
    return Rule("nearest", tuple(float(np.float32(scale)) for scale in scales), before, after)
