"""What detectors need, with the names, arguments and defaults of torchvision.ops."""

from .boxes import batched_nms, box_iou, nms
from .losses import sigmoid_focal_loss
from .sampling import deform_conv2d, roi_align

__all__ = ["batched_nms", "box_iou", "deform_conv2d", "nms", "roi_align", "sigmoid_focal_loss"]
