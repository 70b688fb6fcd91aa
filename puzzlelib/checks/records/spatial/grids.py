"""Sampling at the points of a grid."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ....kernels.spatial.sampling import grid_sample, grid_sample_backward_data, grid_sample_backward_grid
from ....opencl import FLOAT16, FLOAT32, Shape
from ...record import Array, Bad, Case, Check, Host, normal, wide
from ..cores.primitives import UPPER_CHUNKS
from .upsample import cubic_weight

_STEP = 1e-30  # along the imaginary axis, which gives a derivative without a difference


def _padded(place: Host, size: int, padding: str, aligned: bool) -> Any:
    if padding == "zeros":
        return place
    edge, span = (aligned - 1) / 2, max(size - aligned, 1)
    if padding == "reflection":
        flips, phase = np.divmod(place.real - edge, span)
        phase = phase + (place - place.real)
        place = edge + np.where(flips % 2, span - phase, phase)
    return np.where(place.real <= 0, 0, np.where(place.real >= size - 1, size - 1, place))


def _taps(u: Host, size: int, mode: str, padding: str, aligned: bool) -> list[tuple[Host, Host]]:
    """The pixels along one axis, with their weights."""
    place = (u * (size - aligned) + size - 1) / 2
    if mode == "bicubic":
        below = np.floor(place.real)
        taps = [(below + i, cubic_weight((below + i - place) * (1 if i > 0 else -1))) for i in range(-1, 3)]
        return [(_padded(pixel, size, padding, aligned), weight) for pixel, weight in taps]
    place = _padded(place, size, padding, aligned)
    if mode == "nearest":
        return [(np.rint(place.real), np.ones_like(place))]
    below = np.floor(place.real)
    return [(below, below + 1 - place), (below + 1, place - below)]


def _corners(grid: Host, shape: Shape, *settings: Any) -> Iterator[tuple[Any, Host]]:
    """Each one's index into (batch, channels, *sizes), and its weight."""
    sizes = shape[2:]
    images, channels, *_ = np.ogrid[(slice(shape[0]), slice(shape[1]), *[slice(1)] * len(sizes))]
    axes = [_taps(grid[:, None, ..., -1 - axis], size, *settings) for axis, size in enumerate(sizes)]
    for taps in itertools.product(*axes):
        pixels, weights = zip(*taps, strict=True)
        inside = np.all([(each >= 0) & (each < size) for each, size in zip(pixels, sizes, strict=True)], 0)
        index = images, channels, *(np.where(inside, each, 0).astype(int) for each in pixels)
        yield index, inside * math.prod(weights)


def _sample(x: Host, grid: Host, *settings: Any) -> Any:
    return sum(x[index] * weight for index, weight in _corners(grid, x.shape, *settings))


def _backward_grid(dy: Host, x: Host, grid: Host, *settings: Any) -> Any:
    moved = (_sample(x, grid + 1j * _STEP * axis, *settings) for axis in np.eye(grid.shape[-1]))
    return np.stack([(dy * each.imag).sum(1) / _STEP for each in moved], -1)


def _backward_data(dy: Host, grid: Host, shape: Shape, *settings: Any) -> Host:
    dx = np.zeros(shape)
    for index, weight in _corners(grid, shape, *settings):
        np.add.at(dx, index, dy * weight)
    return dx


def _grid(batch: int, size: Shape, reach: float) -> Array:
    """Sixty-fourths, so that places are exact and some lie on the edges of pixels."""
    shape = batch, *size, len(size)
    return wide(Array(shape, lambda random: np.rint(random.uniform(-64, 64, shape) * reach) / 64))


def _forward(shape: Shape, size: Shape, reach: float, *settings: Any) -> Case:
    return Case(normal(*shape), _grid(shape[0], size, reach), *settings)


def _of_grid(shape: Shape, size: Shape, *rest: Any) -> Case:
    return Case(normal(*shape[:2], *size), *_forward(shape, size, *rest).args)


def _of_data(shape: Shape, size: Shape, reach: float, *settings: Any) -> Case:
    return Case(normal(*shape[:2], *size), _grid(shape[0], size, reach), shape, *settings)


# The input's shape, the result's sizes, how far the points reach, and the settings.
_SAMPLES = [
    ((4, 19, 7, 10), (5, 9), 1.3, "bilinear", "zeros", False),
    ((1, 5, 6, 9), (7, 11), 6, "bilinear", "reflection", True),
    ((4, 1, 1, 5), (6, 7), 1.3, "bilinear", "border", True),
    ((1, 5, 6, 9), (7, 11), 4, "bicubic", "reflection", False),
    ((1, 5, 4, 7, 6), (5, 1, 9), 1.3, "bilinear", "border", False),
    ((1, 5, 9, 8), (7, 11), 1.3, "nearest", "zeros", True),
]


def _check(kernel: Any, reference: Any, case: Callable[..., Case], **more: Any) -> Check:
    def scaled(n: int) -> Case:
        size = n // 2 + 33, n // 2 + 33
        return case((n, max(n, 16), *size), size, 1, "bilinear", "zeros", True)

    return Check.of(kernel, reference, [case(*sample) for sample in _SAMPLES], scaled, **more)


_small = functools.partial(_forward, (2, 1, 3, 3), (4, 4), 1)
_BAD = [
    Bad(_small("linear", "zeros", True), "mode is one of"),
    Bad(_small("nearest", "reflect", True), "padding_mode is one of"),
    Bad(_forward((2, 1, 3, 3), (4, 4, 4), 1, "nearest", "zeros", True), "(2, height, width, 2)"),
    Bad(_forward((2, 1, 3, 0), (4, 4), 1, "nearest", "border", True), "not empty"),
    Bad(_forward((2, 1, 3, 3, 3), (4, 4, 4), 1, "bicubic", "zeros", True), "no volumes"),
]
# The three share their programs, so one has the other dtypes. The last has a store of its own.
CHECKS = [
    _check(grid_sample, _sample, _forward, bad=_BAD),
    _check(grid_sample_backward_grid, _backward_grid, _of_grid, dtypes=(FLOAT32,)),
    _check(
        grid_sample_backward_data, _backward_data, _of_data, dtypes=(FLOAT32, FLOAT16), narrow=UPPER_CHUNKS
    ),
]
