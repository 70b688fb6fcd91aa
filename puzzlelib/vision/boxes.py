"""The overlaps of boxes, and suppression by them."""

from ..errors import ArgumentError
from ..kernels.launch import expect_tensor, one_of
from ..opencl import FLOAT32, FLOAT64, Tensor
from ..ops import detection
from ..ops.pointwise.arithmetic import maximum, minimum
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
    *first, first_area = (each[..., None] for each in _edges_and_area("boxes1", boxes1, fmt))
    *second, second_area = (each[..., None, :] for each in _edges_and_area("boxes2", boxes2, fmt))
    width, height = (
        (minimum(first[axis + 2], second[axis + 2]) - maximum(first[axis], second[axis])).clip(0)
        for axis in range(2)
    )
    shared = width * height
    iou: Tensor = shared / (first_area + second_area - shared)
    return iou


def _edges_and_area(name: str, boxes: Tensor, fmt: str) -> tuple[Tensor, ...]:
    expect_tensor(name, boxes)
    if boxes.ndim < 2 or boxes.shape[-1] != 4:
        raise ArgumentError(f"{name} must have shape (..., N, 4), got {boxes.shape}")
    boxes = boxes if boxes.dtype in (FLOAT32, FLOAT64) else boxes.astype(FLOAT32)
    x, y, *rest = (boxes[..., column] for column in range(4))
    if fmt == "xyxy":
        return x, y, *rest, (rest[0] - x) * (rest[1] - y)
    width, height = rest
    if fmt == "xywh":
        return x, y, x + width, y + height, width * height
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2, width * height
