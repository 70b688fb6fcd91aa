"""The overlaps of boxes, and suppression by them."""

from ..functional.arguments import as_type
from ..kernels.launch import expect_tensor, one_of
from ..kernels.pointwise.detection import expect_boxes
from ..opencl import FLOAT32, FLOAT64, Tensor
from ..ops import detection
from ..ops.movement.joining import cat
from .arguments import as_number


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The int64 indices, by falling score, of the boxes that no better box which stays overlaps too much.

    `boxes` is (N, 4), as x1, y1, x2, y2. Too much is an IoU above the threshold. Of equal scores the earlier
    is the better. It waits for the device, to learn how many stay.
    """
    return detection.nms(boxes, scores, None, as_number("iou_threshold", iou_threshold))


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """As `nms`, but only boxes with the same integer in `idxs`, such as a class, suppress each other."""
    expect_tensor("idxs", idxs)
    return detection.nms(boxes, scores, idxs, as_number("iou_threshold", iou_threshold))


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """Intersection over union for each pair of (..., N, 4) and (..., M, 4) boxes, as (..., N, M).

    `fmt` is "xyxy", "xywh" or "cxcywh". The result is float32, or float64 if one of the two is.
    """
    one_of("fmt", fmt, ("xyxy", "xywh", "cxcywh"))
    expect_boxes("boxes1", boxes1)
    expect_boxes("boxes2", boxes2)
    real = FLOAT64 if FLOAT64 in (boxes1.dtype, boxes2.dtype) else FLOAT32
    return detection.box_iou(*(_corners(as_type(each, real), fmt) for each in (boxes1, boxes2)))


def _corners(boxes: Tensor, fmt: str) -> Tensor:
    if fmt == "xyxy":
        return boxes
    place, size = boxes[..., :2], boxes[..., 2:]
    return cat([place, place + size] if fmt == "xywh" else [place - size / 2, place + size / 2], -1)
