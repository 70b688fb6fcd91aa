"""RoIAlign."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ....errors import OutOfRangeError
from ....kernels.detection.roi_align import roi_align, roi_align_backward
from ....opencl import Shape
from ...record import Array, Bad, Case, Check, Host, given, normal, wide


def _weights(low: float, high: float, bins: int, size: int, ratio: int, aligned: bool) -> Any:
    """Along one axis, as (bins, samples, pixels)."""
    length = high - low if aligned else max(high - low, 1)
    samples = ratio if ratio > 0 else max(math.ceil(length / bins), 0)
    shares = np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / max(samples, 1)
    places = (low - aligned / 2 + shares * length / bins)[..., None]
    return (1 - abs(places.clip(0, size - 1) - np.arange(size))).clip(0) * (places >= -1) * (places <= size)


def _regions(
    boxes: Host, shape: Shape, bins: Shape, scale: float, ratio: int, aligned: bool
) -> Iterator[tuple[int, Host, Host]]:
    """Each one's image, and its weights along y and x."""
    for image, *edges in boxes:
        x1, y1, x2, y2 = np.multiply(edges, scale)
        down = _weights(y1, y2, bins[0], shape[2], ratio, aligned)
        yield int(image), down, _weights(x1, x2, bins[1], shape[3], ratio, aligned)


def _mean(weights: Host) -> Any:
    return weights.sum(1) / max(weights.shape[1], 1)


def _largest_terms(x: Host, down: Host, across: Host) -> Any:
    """Of those of each sample's four corners. A corner without weight counts as 0."""
    weights = down[:, None, :, None, :, None] * across[None, :, None, :, None, :]
    has_four = ((weights > 0).sum((4, 5)) == 4).all((2, 3)) & (weights.size > 0)
    terms = np.where(weights > 0, weights * x[:, None, None, None, None], -np.inf)
    largest = terms.max((3, 4, 5, 6), initial=-np.inf)
    return np.where(has_four, largest, np.maximum(largest, 0))


def pooled(
    x: Host, boxes: Host, bins: Shape, scale: float, ratio: int, aligned: bool, mode: str = "avg"
) -> Host:
    y = np.empty((len(boxes), x.shape[1], *bins))
    for region, (image, down, across) in enumerate(_regions(boxes, x.shape, bins, scale, ratio, aligned)):
        is_mean = mode == "avg"
        y[region] = (
            _mean(down) @ x[image] @ _mean(across).T if is_mean else _largest_terms(x[image], down, across)
        )
    return y


def _backward(dy: Host, boxes: Host, shape: Shape, *settings: Any) -> Host:
    dx = np.zeros(shape)
    for own, (image, down, across) in zip(dy, _regions(boxes, shape, dy.shape[2:], *settings), strict=True):
        dx[image] += _mean(down).T @ own @ _mean(across)
    return dx


def _boxes(count: int, shape: Shape, scale: float) -> Array:
    """Some reach past the image, and some are inverted. No sample lies right on its border."""

    def make(random: np.random.Generator) -> Host:
        sizes = np.array(shape[:1:-1])
        corners = random.integers(-3, sizes, (count, 2)) + 1 / 256
        ends = corners + random.integers(-2, 2 * sizes + 8, (count, 2)) / 2
        return np.hstack([random.integers(0, max(shape[0], 1), (count, 1)), corners / scale, ends / scale])

    return wide(Array((count, 5), make))


def _forward(shape: Shape, count: int, bins: Shape, scale: float, *settings: Any) -> Case:
    return Case(normal(*shape), _boxes(count, shape, scale), bins, scale, *settings)


def _of_data(shape: Shape, count: int, bins: Shape, scale: float, *settings: Any) -> Case:
    return Case(normal(count, shape[1], *bins), _boxes(count, shape, scale), shape, scale, *settings)


# The input's shape, the boxes, output_size, spatial_scale, sampling_ratio and aligned.
_SAMPLES = [
    ((2, 19, 9, 11), 37, (3, 4), 0.5, -1, True),
    ((1, 3, 7, 6), 13, (2, 3), 1, 2, False),
    ((2, 3, 1, 8), 13, (4, 1), 1, 3, True),
    ((1, 3, 7, 6), 0, (2, 2), 1, 0, False),
]


def _large(case: Callable[..., Case]) -> Callable[[int], Case]:
    return lambda n: case((2, 4 * n, n // 2 + 6, n // 2 + 8), 8 * n, (7, 7), 0.25, 2, True)


_SETTINGS = (2, 2), 1, 2, False
CHECKS = [
    Check.of(
        roi_align,
        pooled,
        [*(_forward(*each) for each in _SAMPLES), _forward((2, 3, 7, 6), 13, (2, 4), 1, -1, True, "max")],
        _large(_forward),
        bad=[
            Bad(Case(normal(2, 1, 3, 3), normal(3, 4), *_SETTINGS), "shape (K, 5)"),
            Bad(Case(normal(2, 3, 3), normal(3, 5), *_SETTINGS), "2 axes"),
            Bad(Case(normal(2, 1, 3, 3), given([[2, 0, 0, 1, 1]]), *_SETTINGS), "index 2", OutOfRangeError),
        ],
        # For four samples in a bin.
        flops=lambda x, boxes, bins, *_: 32 * boxes.shape[0] * x.shape[1] * math.prod(bins),
    ),
    Check.of(
        roi_align_backward,
        _backward,
        [_of_data(*each) for each in _SAMPLES],
        _large(_of_data),
        flops=lambda dy, *_: 32 * dy.size,
    ),
]
