"""Non-maximum suppression."""

from typing import Any

import numpy as np

from ....errors import DTypeError
from ....kernels.detection.nms import survivors
from ....opencl import INT64
from ...record import Array, Bad, Case, Check, Host, integers, normal


def suppressed(boxes: Host, scores: Host, labels: Host | None, threshold: float, *_: int) -> Any:
    """The order, and which boxes stay."""
    order = np.argsort(-scores, kind="stable")
    x1, y1, x2, y2 = boxes[order].T
    classes = np.zeros(len(order)) if labels is None else labels[order]
    areas, kept = (x2 - x1) * (y2 - y1), np.ones(len(order), np.int32)
    for i in range(len(order)):
        if kept[i]:
            width = (np.minimum(x2, x2[i]) - np.maximum(x1, x1[i])).clip(0)
            shared = width * (np.minimum(y2, y2[i]) - np.maximum(y1, y1[i])).clip(0)
            loses = (shared / (areas + areas[i] - shared) > threshold) & (classes == classes[i])
            kept[i + 1 :] &= ~loses[i + 1 :]
    return order, kept


def _case(count: int, extent: int, labels: Array | None, *settings: float) -> Case:
    """Whole numbers, so that some overlaps equal the threshold, and some boxes are empty."""

    def boxes(random: np.random.Generator) -> Host:
        corners = random.integers(0, extent, (count, 2))
        return np.hstack([corners, corners + random.integers(0, 12, (count, 2))])

    return Case(Array((count, 4), boxes), integers(count, low=0, high=50), labels, *settings)


CHECKS = [
    Check(
        "nms",
        survivors,
        suppressed,
        [
            _case(301, 20, None, 0.25),
            _case(211, 12, integers(211, low=-1, high=2, dtype=INT64), 0.25, 64),
            _case(37, 50, None, -0.5, 32),
            _case(1, 5, None, 0.5),
            _case(0, 5, None, 0.5),
        ],
        lambda n: _case(128 * n, 4 * n, None, 0.5),
        bad=[
            Bad(Case(normal(3, 5), normal(3), None, 0.5), "shape (N, 4)"),
            Bad(Case(normal(3, 4), normal(2), None, 0.5), "scores must have shape (3,)"),
            Bad(Case(normal(3, 4), normal(3), normal(3), 0.5), "idxs must be integers", DTypeError),
        ],
        flops=lambda boxes, *_: 8 * boxes.shape[0] ** 2,
        narrow={"nms_settle": "each box of a round depends on those before it"},
    )
]
