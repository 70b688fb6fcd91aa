"""The overlaps of boxes."""

import numpy as np

from ....kernels.pointwise.detection import box_iou, box_iou_backward
from ....opencl import FLOAT32, FLOAT64
from ...record import Array, Bad, Case, Check, Host, normal

_STEP = 1e-6  # of central differences, in float64


def iou(first: Host, second: Host) -> Host:
    if (first.shape[-1], second.shape[-1]) != (4, 4):
        raise ValueError("a box has 4 edges")
    first, second = first[..., None, :], second[..., None, :, :]
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared, areas = sides.clip(0).prod(-1), [(x[..., 2:] - x[..., :2]).prod(-1) for x in (first, second)]
    return np.asarray(shared / (sum(areas) - shared))


def _differences(dy: Host, first: Host, second: Host, which: int) -> Host:
    def moved(step: Host) -> Host:
        return iou(first, second + step) if which else iou(first + step, second)

    slopes = [(moved(step) - moved(-step)) / (2 * _STEP) for step in np.eye(4) * _STEP]
    return np.stack([(dy * each).sum(-1 - which) for each in slopes], -1)


def _boxes(*shape: int) -> Array:
    """Some edges are equal, and some boxes apart. None just touch, where the slope would jump."""

    def make(random: np.random.Generator) -> Host:
        corners = random.integers(0, 12, (*shape, 2))
        return np.concatenate([corners, corners + random.integers(1, 9, (*shape, 2)) + 0.5], -1)

    return Array((*shape, 4), make)


CHECKS = [
    Check.of(
        box_iou,
        iou,
        [Case(_boxes(37), _boxes(21)), Case(_boxes(0), _boxes(21)), Case(_boxes(3, 5), _boxes(19))],
        lambda n: Case(_boxes(256 * n), _boxes(2 * n)),
        bad=[Bad(Case(normal(3, 5), normal(3, 4)), "boxes1 must have shape (..., N, 4)")],
        dtypes=(FLOAT32, FLOAT64),
        flops=lambda first, second: 15 * (first.size // 4) * second.shape[-2],
    ),
    Check.of(
        box_iou_backward,
        _differences,
        [
            Case(normal(37, 21), _boxes(37), _boxes(21), 0),
            Case(normal(0, 21), _boxes(0), _boxes(21), 0),
            Case(normal(3, 5, 19), _boxes(3, 5), _boxes(19), 1),
        ],
        lambda n: Case(normal(256 * n, n), _boxes(256 * n), _boxes(n), 0),
        dtypes=(FLOAT32,),
        flops=lambda dy, *_: 45 * dy.size,
    ),
]
