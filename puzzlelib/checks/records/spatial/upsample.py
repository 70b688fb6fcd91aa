"""Nearest, linear and cubic resizing."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ....errors import DTypeError
from ....kernels.spatial.upsample import upsample, upsample_backward
from ....opencl.shapes import Shape
from ...record import Bad, Case, Check, Host, normal


def _sizes(shape: Shape, size: Any, factor: Any, *_: Any) -> Shape:
    sizes = np.floor(np.multiply(shape[2:], factor)) if size is None else size
    return tuple(map(int, np.broadcast_to(sizes, len(shape) - 2)))


def cubic_weight(distance: Host) -> Any:
    """Keys' kernel with a = −0.75, for distances from 0 to 2."""
    near, far = np.polyval([1.25, -2.25, 0, 1], distance), np.polyval([-0.75, 3.75, -6, 3], distance)
    return np.where(distance.real <= 1, near, far)


def _matrix(inputs: int, outputs: int, factor: float | None, mode: str, aligned: bool) -> Any:
    """The weight of each input, by column, in each output."""
    scale = 1 / factor if factor else inputs / outputs
    if aligned:
        scale = (inputs - 1) / max(outputs - 1, 1)
    centres = np.arange(outputs) + (0 if aligned or mode == "nearest" else 0.5)
    positions = centres * scale - (0 if aligned else 0.5)
    if mode == "cubic":
        taps = np.floor(positions) + np.arange(-1, 3)[:, None]
        pulses = np.eye(inputs)[taps.clip(0, inputs - 1).astype(int)]
        return (pulses * cubic_weight(abs(taps - positions))[..., None]).sum(0)
    if mode == "linear":
        return np.stack([np.interp(positions, np.arange(inputs), pulse) for pulse in np.eye(inputs)], 1)
    positions = (centres.astype(np.float32) * np.float32(scale)).astype(np.float64)
    return np.eye(inputs)[np.minimum(np.floor(positions + 0.5 * aligned).astype(int), inputs - 1)]


def _matrices(
    shape: Shape, size: Any, factor: Any, mode: str = "nearest", aligned: bool = False
) -> Iterator[Host]:
    factors = np.broadcast_to(factor, len(shape) - 2)
    for inputs, outputs, each in zip(shape[2:], _sizes(shape, size, factor), factors, strict=True):
        yield _matrix(inputs, outputs, each, mode, aligned)


def _upsample(x: Host, *settings: Any) -> Host:
    for matrix in _matrices(x.shape, *settings):
        x = np.tensordot(x, matrix, (2, 1))  # the new axis goes last, so each comes round in turn
    return x


def _upsample_backward(dy: Host, shape: Shape, *settings: Any) -> Host:
    for matrix in _matrices(shape, *settings):
        dy = np.tensordot(dy, matrix, (2, 0))
    return dy


def backward_case(shape: Shape, *settings: Any) -> Case:
    return Case(normal(*shape[:2], *_sizes(shape, *settings)), shape, *settings)


# The shape, then size, scale_factor, mode and align_corners.
_CASES: list[tuple[Any, ...]] = [
    ((1, 5, 3, 19), None, 2),
    ((0, 3, 4, 4), None, 2),
    ((1, 2, 7, 9), None, (0.7, 3.3), "nearest-exact"),
    ((1, 1, 2, 3, 5), (3, 5, 4), None, "nearest", True),
    ((1, 2, 2), 83, None, "nearest", True),  # output 41 lies at the float32 just below 0.5
    ((1, 2, 90), 301, None),
    ((1, 2, 9, 70), (2, 3), None, "nearest-exact"),
    ((1, 5, 5, 11), None, 2, "linear"),
    ((1, 2, 6, 21), None, (1.7, 0.3), "linear"),
    ((1, 2, 3, 4, 5), (4, 1, 13), None, "linear", True),
    ((1, 2, 1, 2), (5, 40), None, "linear"),
    ((1, 1, 2, 2, 1), (5, 3, 7), None, "linear", True),
    ((1, 2, 40), 2, None, "linear"),
    ((1, 5, 6, 21), (13, 11), None, "cubic"),
    ((1, 2, 2, 40), (37, 2), None, "cubic", True),
    ((1, 2, 5, 2), (1, 41), None, "cubic"),
]
_X = normal(1, 1, 4, 4)

CHECKS = [
    Check.of(
        upsample,
        _upsample,
        samples=[Case(normal(*shape), *settings) for shape, *settings in _CASES],
        scaled=lambda n: Case(normal(n, n, 28, 28), None, 2),
        bad=[
            Bad(Case(_X), "either size or scale_factor"),
            Bad(Case(_X, 8, 2), "got size=8 and scale_factor=2"),
            Bad(Case(_X, (2, 0)), "size must be an integer of at least 1"),
            Bad(Case(_X, None, (2, 2, 2)), "one number or 2 of them"),
            Bad(Case(_X, None, math.nan), "positive and finite"),
            Bad(Case(_X, None, "2"), "must be a number", DTypeError),
            Bad(Case(_X, None, 0.2), "(4, 4) to (0, 0)"),
            Bad(Case(_X, 8, mode="quintic"), "mode must be one of"),
            Bad(Case(_X, 8, None, "nearest-exact", True), "align_corners"),
            Bad(Case(normal(4, 4), 8), "spatial axes"),
        ],
    ),
    Check.of(
        upsample_backward,
        _upsample_backward,
        samples=[backward_case(*each) for each in _CASES],
        scaled=lambda n: backward_case((n, n, 28, 28), None, 2),
        bad=[
            Bad(Case(_X, _X.shape, None, 2), "dy must have shape (1, 1, 8, 8)"),
            Bad(Case(_X, (2, 1, 2, 2)), "dy must have shape (2, 1, 4, 4)"),
        ],
    ),
]
