"""Sampling at grids and in boxes, suppression, and folding."""

import math
from typing import Any

import numpy as np

from ...opencl import FLOAT32, INT64, Shape, Tensor, compute_dtype
from ...ops import detection, spatial
from ..graph import Graph, integers
from ..reading import Unsupported
from .table import writes


@writes(spatial.grid_sample)
def grid_sample(g: Graph, y: Tensor, x: Tensor, grid: Tensor, mode: str, padding: str, aligned: bool) -> str:
    if x.ndim != 4:
        raise Unsupported("grid_sample of volumes")
    operands = (g.cast(each, compute_dtype(x.dtype)) for each in (x, grid))
    name = g.add("GridSample", *operands, mode=mode, padding_mode=padding, align_corners=int(aligned))
    return g.narrowed(name, y.dtype)


@writes(spatial.fold)
def fold(
    g: Graph, y: Tensor, x: Tensor, size: Shape, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> str:
    inputs = g.cast(x, compute_dtype(x.dtype)), integers(*size), integers(*kernel)
    return g.narrowed(g.add("Col2Im", *inputs, dilations=dilation, pads=padding * 2, strides=stride), y.dtype)


@writes(detection.roi_align)
def roi_align(
    g: Graph,
    y: Tensor,
    x: Tensor,
    boxes: Tensor,
    size: Shape,
    scale: float,
    ratio: int,
    aligned: bool,
    mode: str,
) -> str:
    name = g.add(
        "RoiAlign",
        g.cast(x, boxes.dtype),
        g.add("Slice", boxes, integers(1), integers(5), integers(1)),
        g.add("Cast", g.add("Gather", boxes, np.int64(0), axis=1), to=INT64),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        mode=mode,
        output_height=size[0],
        output_width=size[1],
        sampling_ratio=max(ratio, 0),
        spatial_scale=scale,
    )
    return g.narrowed(name, y.dtype)


@writes(detection.box_iou)
def box_iou(g: Graph, y: Tensor, boxes1: Tensor, boxes2: Tensor) -> str:
    def halves(name: str) -> tuple[str, ...]:
        return g.add_several(2, "Split", name, axis=-1, num_outputs=2)

    def area(sides: str) -> str:
        return g.add("Mul", *halves(sides))

    low, high = halves(g.add("Unsqueeze", boxes1, integers(-2)))
    other_low, other_high = halves(g.add("Unsqueeze", boxes2, integers(-3)))
    lengths = g.add("Sub", g.add("Min", high, other_high), g.add("Max", low, other_low))
    shared = area(g.add("Max", lengths, g.cast(0, y.dtype)))
    both = g.add("Add", area(g.add("Sub", high, low)), area(g.add("Sub", other_high, other_low)))
    return g.add("Squeeze", g.add("Div", shared, g.add("Sub", both, shared)), integers(-1))


@writes(detection.nms)
def nms(g: Graph, y: Tensor, boxes: Tensor, scores: Tensor, labels: Tensor | None, threshold: float) -> str:
    if not 0 <= threshold <= 1:
        raise Unsupported(f"the iou_threshold {threshold}")
    first, values = integers(0), g.cast(scores, FLOAT32)

    def kept(rows: Any, *least: Any) -> str:
        inputs = (g.add("Unsqueeze", each, first) for each in (g.cast(boxes, FLOAT32), rows))
        found = g.add(
            "NonMaxSuppression", *inputs, integers(2**31 - 1), np.array([threshold], FLOAT32), *least
        )
        return g.add("Gather", found, np.int64(2), axis=1)

    if labels is None:
        return kept(g.add("Unsqueeze", values, first))
    # A row for each class, in which the boxes of the others have no chance.
    own, lowest = g.cast(labels, INT64), np.array([-math.inf], FLOAT32)
    classes = g.add("Unsqueeze", g.add("Unique", own), integers(1))
    by_class = kept(g.add("Where", g.add("Equal", classes, own), values, lowest), lowest)
    count = g.add("Shape", by_class)
    by_place, _ = g.add_several(2, "TopK", by_class, count, largest=0)
    _, order = g.add_several(2, "TopK", g.add("Gather", values, by_place), count)
    return g.add("Gather", by_place, order)
