"""Non-maximum suppression and RoIAlign."""

from ..kernels.detection import nms as suppression
from ..kernels.detection import roi_align as regions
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
