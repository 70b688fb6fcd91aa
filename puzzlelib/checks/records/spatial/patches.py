"""im2col and col2im."""

import math
from typing import Any

import numpy as np

from ....kernels.spatial.patches import fold, unfold
from ....opencl import Shape
from ...record import Bad, Case, Check, Host, normal


def _pixels(size: Shape, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Any:
    """For (taps, windows), the place in a plane, or the one after it for the padding."""
    places = np.arange(math.prod(size)).reshape(size)
    places = np.pad(places, [(each, each) for each in padding], constant_values=places.size)
    spans = [(taps - 1) * spacing + 1 for taps, spacing in zip(kernel, dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(places, tuple(spans))
    return (
        windows[:: stride[0], :: stride[1], :: dilation[0], :: dilation[1]].reshape(-1, math.prod(kernel)).T
    )


def _unfold(x: Host, *window: Shape) -> Any:
    pixels, (batch, channels, height, width) = _pixels(x.shape[2:], *window), x.shape
    planes = np.pad(x.reshape(batch, channels, height * width), [(0, 0), (0, 0), (0, 1)])
    return planes[..., pixels].reshape(batch, channels * len(pixels), pixels.shape[1])


def _fold(x: Host, size: Shape, *window: Shape) -> Any:
    pixels = _pixels(size, *window)
    planes = np.zeros((len(x), x.shape[1] // len(pixels), math.prod(size) + 1))
    np.add.at(planes, (..., pixels), x.reshape(*planes.shape[:2], *pixels.shape))
    return planes[..., :-1].reshape(*planes.shape[:2], *size)


def _patches(shape: Shape, *window: Shape) -> Case:
    taps, windows = _pixels(shape[2:], *window).shape
    return Case(normal(shape[0], shape[1] * taps, windows), shape[2:], *window)


# The images' shape, then kernel_size, dilation, padding and stride.
_CASES = [
    ((5, 3, 7, 37), (3, 2), (1, 2), (1, 2), (2, 1)),
    ((5, 2, 9, 23), (2, 4), (2, 1), (0, 0), (1, 3)),
    ((0, 2, 9, 23), (2, 4), (2, 1), (1, 1), (1, 3)),
]
_PLAIN = (3, 3), (1, 1), (0, 0), (1, 1)

CHECKS = [
    Check.combination(
        "unfold", unfold, _unfold, [Case(normal(*shape), *window) for shape, *window in _CASES]
    ),
    Check.of(
        fold,
        _fold,
        [_patches(*each) for each in _CASES],
        lambda n: _patches((n, n, 28, 28), *_PLAIN),
        bad=[
            Bad(Case(normal(1, 9, 5), (4, 4), *_PLAIN), "(batch, channels · 9, 4)"),
            Bad(Case(normal(1, 9, 1), (2, 4), *_PLAIN), "too small"),
        ],
    ),
]
