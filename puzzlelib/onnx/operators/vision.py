"""Sampling images at grids and in boxes, and suppressing boxes."""

from typing import Any, Literal

from ...errors import ArgumentError
from ...functional import affine_grid, grid_sample
from ...kernels.pointwise.ranges import arange
from ...opencl import INT64, Tensor, compute_dtype
from ...ops import detection
from ...ops.movement.joining import cat, stack
from ...ops.movement.sorting import argsort, nonzero, searchsorted
from ...ops.pointwise.arithmetic import maximum, minimum
from .node import Node, Run, as_type, ints, number, operator, plain

_MOST_RIVALS = 8192  # boxes of several classes in one suppression, whose work grows with their square


@operator("GridSample")
def read_grid_sample(node: Node) -> Run:
    node.expect_floats()
    modes = {"linear": "bilinear", "cubic": "bicubic"} if node.opset >= 20 else {}
    mode = node.get("mode", "bilinear", among=(*modes, "bilinear", "bicubic", "nearest"))
    padding = node.get("padding_mode", "zeros", among=("zeros", "border", "reflection"))
    aligned = bool(node.get("align_corners", 0))
    return lambda x, grid: grid_sample(
        x, as_type(grid, compute_dtype(x.dtype)), modes.get(mode, mode), padding, aligned
    )


@plain("AffineGrid", settings=(1,))
def read_affine_grid(theta: Tensor, size: Any, align_corners: int = 0) -> Tensor:
    return affine_grid(theta, ints(size), bool(align_corners))


@operator("RoiAlign")
def roi_align(node: Node) -> Run:
    size = node.get("output_height", 1), node.get("output_width", 1)
    mappings = "output_half_pixel", "half_pixel"
    mapping = node.get("coordinate_transformation_mode", mappings[node.opset >= 16], among=mappings)
    settings = size, node.get("spatial_scale", 1.0), node.get("sampling_ratio", 0), mapping == "half_pixel"
    mode = node.get("mode", "avg", among=("avg", "max"))

    def run(x: Tensor, boxes: Tensor, images: Tensor) -> Tensor:
        columns = images.reshape(images.size, 1), boxes.detach()
        rows = cat([as_type(each, compute_dtype(x.dtype)) for each in columns], 1)
        return detection.roi_align(x, rows, *settings, mode)

    return run


@plain("NonMaxSuppression", settings=(2, 3, 4), result=INT64)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Any = None,
    iou_threshold: Any = None,
    score_threshold: Any = None,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    if scores.ndim != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise ArgumentError(
            f"expected (batch, boxes, 4) and (batch, classes, boxes), got {boxes.shape} and {scores.shape}"
        )
    most, overlap, least = (
        None if each is None or not each.size else number(each)
        for each in (most, iou_threshold, score_threshold)
    )
    if not (most and most > 0 and scores.size):
        return scores._new((0, 3), INT64)
    (batch, classes, count), corners = scores.shape, _corners(boxes.detach(), center_point_box)
    rows = scores.detach().reshape(batch * classes, count)  # one for each class of each image

    def survivors(first: int, end: int) -> Tensor:
        part = rows[first:end]
        row, box = nonzero(part == part if least is None else part > least)
        if row.size > _MOST_RIVALS and end - first > 1:
            return cat([survivors(first, middle := (first + end) // 2), survivors(middle, end)])
        row = row + first
        kept = detection.nms(corners[row // classes, box], rows[row, box], row, overlap or 0.0)
        kept = kept[argsort(row[kept])]  # which leaves each row's in the order of their scores
        row, box = row[kept], box[kept]
        ranks = arange(row.size, driver=row.driver) - searchsorted(row, row)
        return stack([row // classes, row % classes, box], 1)[ranks < most]

    return survivors(0, batch * classes)


def _corners(boxes: Tensor, are_centred: int) -> Tensor:
    """The low ones and then the high ones. Which axis is first does not matter to an overlap."""
    boxes = as_type(boxes, compute_dtype(boxes.dtype))
    a, b = boxes[..., :2], boxes[..., 2:]
    return cat([a - b / 2, a + b / 2] if are_centred else [minimum(a, b), maximum(a, b)], 2)
