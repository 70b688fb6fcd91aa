"""What reads feature maps between their pixels."""

from collections.abc import Sequence

from ..errors import ArgumentError
from ..functional.arguments import as_type
from ..kernels.launch import expect_floats, expect_tensor
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import DType, Tensor, compute_dtype, empty, full
from ..opencl.shapes import as_integers
from ..ops import detection
from ..ops.conv import deform_conv
from ..ops.movement.joining import cat
from ..ops.settings import as_flag
from .arguments import as_number


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Pools each of K boxes of (batch, channels, height, width), and gives (K, channels, *output_size).

    `boxes` is (K, 5), as the image's index, x1, y1, x2, y2, or a list with an (L, 4) Tensor for each image.
    Times `spatial_scale`, they are in pixels. A bin is the mean of `sampling_ratio`² bilinear samples or, if
    that is not positive, of about one for each pixel. `aligned` moves boxes by −½ pixel, and lets them be
    smaller than one. They have no gradient.
    """
    expect_floats(input=input)
    real = compute_dtype(input.dtype)
    if isinstance(boxes, list | tuple):
        rows = [_with_index(each, image, real) for image, each in enumerate(boxes)]
        boxes = cat(rows) if rows else empty((0, 5), real, driver=input.driver)
    expect_tensor("boxes", boxes)
    assert isinstance(boxes, Tensor)
    (ratio,), size = as_integers([sampling_ratio], "sampling_ratio"), per_axis("output_size", output_size, 2)
    settings = as_number("spatial_scale", spatial_scale), ratio, as_flag("aligned", aligned)
    return detection.roi_align(input, as_type(boxes.detach(), real), size, *settings)


def _with_index(boxes: Tensor, image: int, dtype: DType) -> Tensor:
    expect_tensor("each of the boxes", boxes)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ArgumentError(f"a list of boxes has an (L, 4) Tensor for each image, got shape {boxes.shape}")
    return cat([full((boxes.shape[0], 1), image, dtype, driver=boxes.driver), as_type(boxes, dtype)], 1)


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = (1, 1),
    padding: Sizes = (0, 0),
    dilation: Sizes = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """What `modules.DeformConv2d` computes. The groups follow from the shapes of `weight` and `offset`."""
    expect_tensor("input", input)
    expect_tensor("weight", weight)
    if (input.ndim, weight.ndim) != (4, 4) or not weight.size or input.shape[1] % weight.shape[1]:
        raise ArgumentError(
            "expected (batch, channels, height, width) and a weight of (filters, channels / groups, "
            f"*kernel_size), got shapes {input.shape} and {weight.shape}"
        )
    geometry = stride, per_axis("padding", padding, 2, least=0), dilation, input.shape[1] // weight.shape[1]
    return deform_conv(input, offset, mask, weight, bias, *geometry)
