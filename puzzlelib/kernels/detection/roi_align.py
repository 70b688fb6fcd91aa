"""The launcher of roi_align.cl."""

import math
from typing import NamedTuple

from ...errors import ArgumentError, DTypeError, GradientError
from ...opencl import INT32, DType, Shape, Target, Tensor, compute_dtype
from ...opencl.faults import FAULTS
from ...opencl.watchdog import work_of
from ..cores.tasks import cut_rows, groups_for
from ..launch import (
    Launch,
    ceil_div,
    expect_floats,
    expect_shape,
    make_kernel,
    one_of,
    pack,
    planned,
    vec_size_for,
)
from ..launch.primitive import pack_number
from ..launch.structs import macro_value
from ..movement.axes import transpose

_MOST_SAMPLES = 4096  # of a bin along an axis, if their number is given


class _Launches(NamedTuple):
    frames: Launch
    pool: Launch
    masks: Launch
    gather: Launch
    frame_size: int  # of one region
    mask_size: int


def roi_align(
    x: Tensor,
    boxes: Tensor,
    output_size: Shape,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    mode: str = "avg",
) -> Tensor:
    """As torchvision's, for (K, 5) boxes of the type that x computes in. The mode "max" is ONNX's."""
    expect_floats(input=x)
    plan = _checked(x.shape, x.dtype, boxes, output_size, sampling_ratio, aligned, mode)
    frames, images = _frames(plan, boxes, spatial_scale)
    y = x._new((boxes.shape[0], *output_size, x.shape[1]))
    plan.pool(transpose(x, (0, 2, 3, 1)), frames, images, y, writes=(y,))
    return transpose(y, (0, 3, 1, 2))


def roi_align_backward(
    dy: Tensor,
    boxes: Tensor,
    x_shape: Shape,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    mode: str = "avg",
) -> Tensor:
    if mode == "max":
        raise GradientError("roi_align has a gradient in the mode 'avg', and none in the mode 'max'")
    plan = _checked(x_shape, dy.dtype, boxes, dy.shape[2:], sampling_ratio, aligned, mode)
    expect_shape("dy", dy, (boxes.shape[0], x_shape[1], *dy.shape[2:]))
    frames, images = _frames(plan, boxes, spatial_scale)
    masks, dx = images._new((plan.mask_size,)), dy._new((x_shape[0], *x_shape[2:], x_shape[1]))
    plan.masks(frames, images, masks, writes=(masks,))
    plan.gather(transpose(dy, (0, 2, 3, 1)), frames, masks, dx, writes=(dx,))
    return transpose(dx, (0, 3, 1, 2))


def _checked(
    shape: Shape, dtype: DType, boxes: Tensor, bins: Shape, sampling_ratio: int, aligned: bool, mode: str
) -> _Launches:
    expect_floats(boxes=boxes)
    if len(shape) != 4 or 0 in shape[2:]:
        raise ArgumentError(f"expected (batch, channels) and 2 axes that are not empty, got shape {shape}")
    if boxes.ndim != 2 or boxes.shape[1] != 5:
        raise ArgumentError(f"boxes must have shape (K, 5), with the image's index first, got {boxes.shape}")
    if boxes.dtype != (real := compute_dtype(dtype)):
        raise DTypeError(f"the input is {dtype} but boxes is {boxes.dtype}: use boxes.astype(np.{real})")
    if sampling_ratio > _MOST_SAMPLES:
        raise ArgumentError(f"sampling_ratio can be at most {_MOST_SAMPLES}, got {sampling_ratio}")
    settings = max(sampling_ratio, 0), aligned, one_of("mode", mode, ("avg", "max")) == "max"
    return _plan(boxes.driver.runtime.target, dtype, shape, boxes.shape[0], bins, *settings)


def _frames(plan: _Launches, boxes: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """With the image of each."""
    results = boxes._new((boxes.shape[0], plan.frame_size)), boxes._new(boxes.shape[:1], INT32)
    plan.frames(boxes, *results, FAULTS, pack_number(scale, boxes.dtype), writes=results)
    return results


@planned
def _plan(
    target: Target,
    dtype: DType,
    shape: Shape,
    regions: int,
    bins: Shape,
    sampling_ratio: int,
    aligned: bool,
    maximum: bool,
) -> _Launches:
    (images, channels, *size), vec_size = shape, vec_size_for(target, dtype, on_gpu=4)
    kernel = make_kernel(
        target, ("detection/roi_align.cl",), "", dtype, vec_size=vec_size, READS_AHEAD=False, MAXIMUM=maximum
    )
    words = ceil_div(regions, macro_value(kernel, "WORD"))
    mask_size = (sum(size) + images) * words
    sizes = {"regions": regions, "images": images, "size": size[::-1], "bins": bins[::-1], "words": words}

    def launch(function: str, count: int, terms: int = 0) -> Launch:
        """For `count` tasks or, if each channel adds up to so many `terms`, as many rows of channels."""
        rows = cut_rows(target, count if terms else 0, channels, vec_size)
        pooling = pack(
            kernel, "Pooling", sampling_ratio=sampling_ratio, aligned=aligned, rows=rows.packed, **sizes
        )
        groups = rows.groups if terms else groups_for(target, count)
        results = ceil_div(count * channels, max(groups, 1)) if terms else 0
        work = work_of(results * terms, results * 2, compute_dtype(dtype))
        return Launch(kernel._replace(function=function, label=function), groups, pooling, work)

    # The work depends on the boxes. This is that of boxes which cover their image.
    samples = math.prod(sampling_ratio or ceil_div(*each) for each in zip(size, bins, strict=True))
    return _Launches(
        launch("roi_frames", regions),
        launch("roi_pool", regions * math.prod(bins), 4 * samples),
        launch("roi_masks", mask_size),
        launch("roi_gather", images * math.prod(size), 1 + 4 * ceil_div(regions, max(images, 1))),
        2 * macro_value(kernel, "FIELDS"),
        mask_size,
    )
