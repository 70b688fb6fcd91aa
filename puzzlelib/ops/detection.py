"""Non-maximum suppression, RoIAlign, the overlaps of boxes and the focal loss."""

import math
from functools import partial

from ..kernels.detection import nms as suppression
from ..kernels.detection import roi_align as regions
from ..kernels.pointwise import detection as formulas
from ..opencl import Tensor
from .movement.joining import cat
from .pointwise.arithmetic import maximum, minimum, where
from .pointwise.functions import softplus
from .pointwise.record import Pointwise
from .record import Op

nms = Op(
    "nms", suppression.nms, {"boxes": None, "scores": None, "labels": None}, dtype_rule="int64", in_json=False
)
roi_align = Op(
    "roi_align",
    regions.roi_align,
    {"x": regions.roi_align_backward, "boxes": None},
    create_graph="linear",
    in_json=False,
)


def _recorded_iou_backward(dy: Tensor, boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """box_iou_backward of detection.cl in operations. The last axis has x and y."""
    low, high = boxes1[..., None, :2], boxes1[..., None, 2:]
    other_low, other_high = boxes2[..., None, :, :2], boxes2[..., None, :, 2:]
    lengths = minimum(high, other_high) - maximum(low, other_low)
    sides = lengths.clip(0), high - low, other_high - other_low
    shared, area, other_area = (each[..., :1] * each[..., 1:] for each in sides)
    whole = area + other_area - shared
    scale = dy[..., None] / whole
    darea = -scale * shared / whole
    half, own = where(lengths < 0, 0, (scale - darea) * sides[0][..., ::-1]) / 2, darea * sides[1][..., ::-1]
    dlow = -half * (low > other_low) - half * (low >= other_low) - own
    dhigh = half * (high < other_high) + half * (high <= other_high) + own
    return cat([dlow, dhigh], -1).sum(-2)


box_iou = Op(
    "box_iou",
    formulas.box_iou,
    {
        "boxes1": lambda dy, boxes1, boxes2: formulas.box_iou_backward(dy, boxes1, boxes2, 0),
        "boxes2": lambda dy, boxes1, boxes2: formulas.box_iou_backward(dy, boxes1, boxes2, 1),
    },
    create_graph={
        "boxes1": _recorded_iou_backward,
        "boxes2": lambda dy, boxes1, boxes2: _recorded_iou_backward(dy.swapaxes(-1, -2), boxes2, boxes1),
    },
    in_json=False,
)


def _recorded_focal_backward(
    which: int, dy: Tensor, x: Tensor, target: Tensor, of_yes: float, of_no: float, gamma: float
) -> Tensor:
    """By x (0) or by the target (1): focal_terms of detection.cl in operations."""
    yes, p, q = target.astype(x.dtype), x.sigmoid(), (-x).sigmoid()
    no = 1 - yes
    entropy, miss = no * softplus(x, 1, math.inf) + yes * softplus(-x, 1, math.inf), no * p + yes * q
    miss = where(abs(miss) < 1e-18, 1e-18, miss)  # whose powers down to −2 are finite
    weight = of_yes * yes + of_no * no
    focus, slope = miss**gamma, gamma * miss ** (gamma - 1)
    if which == 0:
        term = weight * ((no * p - yes * q) * focus + entropy * slope * p * q * (no - yes))
    else:
        term = weight * (entropy * slope * (q - p) - x * focus) + (of_yes - of_no) * entropy * focus
    gradient: Tensor = dy * term
    return gradient


focal_loss = Pointwise(
    "focal_loss",
    formulas.focal_loss,
    {"x": formulas.focal_loss_backward, "target": formulas.focal_target_backward},
    create_graph={"x": partial(_recorded_focal_backward, 0), "target": partial(_recorded_focal_backward, 1)},
    in_json=False,
)
