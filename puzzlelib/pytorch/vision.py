"""torchvision's deform_conv2d, nms and roi_align.

The dispatcher takes a kernel before its operator is defined, so torchvision may be imported later, or never.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .. import kernels
from ..errors import ArgumentError
from ..kernels.detection import nms, roi_align
from ..opencl import Tensor, zeros
from .arguments import wide
from .autocast import casting
from .device import KEY
from .library import Library
from .registry import adapted, with_fallback

_TORCHVISION = Library("torchvision", "IMPL")


def _op(name: str) -> Any:
    return getattr(torch.ops.torchvision, name).default


def _operator(name: str) -> Callable[[Any], Any]:
    def register(function: Callable[..., Any]) -> Any:
        kernel = functools.cache(lambda: with_fallback(_op(name), adapted(function)))
        _TORCHVISION.impl(name, lambda *args: kernel()(*args), KEY)
        return function

    return register


@_operator("nms")
def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    return nms.nms(boxes, scores, None, iou_threshold)


@_operator("roi_align")
def _roi_align(x: Tensor, boxes: Tensor, scale: float, height: int, width: int, *how: Any) -> Tensor:
    if min(height, width) < 1:
        raise ArgumentError(f"the output's size must be positive, got {height, width}")
    return roi_align.roi_align(x, wide(boxes), (height, width), scale, *how)


@_operator("_roi_align_backward")
def _roi_align_backward(dy: Tensor, boxes: Tensor, scale: float, *rest: Any) -> Tensor:
    _, _, *shape, sampling_ratio, aligned = rest
    return roi_align.roi_align_backward(dy, wide(boxes), tuple(shape), scale, sampling_ratio, aligned)


def _geometry(weight: Tensor, offset: Tensor, settings: Any) -> tuple[Any, ...]:
    """Stride, padding, dilation and groups. Our kernels read the offset's groups from its shape."""
    groups, offset_groups = settings[6:8]
    if weight.ndim != 4 or offset.shape[1:2] != (2 * offset_groups * weight.shape[2] * weight.shape[3],):
        raise ArgumentError(f"an offset of shape {offset.shape} does not have {offset_groups} groups")
    return settings[0:2], settings[2:4], settings[4:6], groups


@_operator("deform_conv2d")
def _deform(x: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *settings: Any) -> Tensor:
    geometry, has_mask = _geometry(weight, offset, settings), settings[-1]
    return kernels.modulated_deform_conv2d(x, offset, mask if has_mask else None, weight, bias, *geometry)


@_operator("_deform_conv2d_backward")
def _deform_backward(dy: Tensor, x: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, *rest: Any) -> Any:
    geometry, has_mask = _geometry(weight, offset, rest[1:]), rest[-1]
    dx, doffset, dmask, dweight, dbias = kernels.modulated_deform_conv2d_backward(
        dy, x, offset, mask if has_mask else None, weight, *geometry
    )
    return dx, dweight, doffset, dmask if has_mask else zeros(mask.shape, mask.dtype), dbias


def _in_float32(name: str, *args: Any) -> Any:
    """torchvision's rule for autocast on CUDA. Features get their type back."""
    result = casting(_op(name), lambda *_: torch.float32)(*args)
    return result.to(args[0].dtype) if result.is_floating_point() else result


for _name in "nms", "roi_align", "deform_conv2d":
    _TORCHVISION.impl(_name, functools.partial(_in_float32, _name), f"Autocast{KEY}")
