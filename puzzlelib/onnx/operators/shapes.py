"""Operators that rearrange elements. Tensors speak NumPy's dialect, so most serve the host as they are."""

import math
from typing import Any, Literal

import numpy as np

from ...errors import ArgumentError
from ...opencl import Tensor
from ...opencl.shapes import broadcast_shapes, resolve_axis
from ...ops.movement import joining
from ...ops.movement.arranging import broadcast_to
from .node import Node, Run, Value, along, ints, operator, plain


@plain("Identity", also_on_host=True)
def identity(x: Value) -> Value:
    return x


@plain("Reshape", settings=(1,), also_on_host=True)
def reshape(x: Value, shape: Any, allowzero: int = 0) -> Value:
    return x.reshape([n if n or allowzero else x.shape[i] for i, n in enumerate(ints(shape))])


@plain("Flatten", also_on_host=True)
def as_matrix(x: Value, axis: int = 1) -> Value:
    if not -x.ndim <= axis <= x.ndim:
        raise ArgumentError(f"axis {axis} is out of range for shape {x.shape}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@plain("Squeeze", settings=(1,), also_on_host=True)
def squeeze(x: Value, axes: Any = None) -> Value:
    dropped = None if axes is None else tuple(ints(axes))
    return x.reshape(np.broadcast_to(0, x.shape).squeeze(dropped).shape)


@plain("Unsqueeze", settings=(1,), also_on_host=True)
def unsqueeze(x: Value, axes: Any) -> Value:
    return x.reshape(np.expand_dims(np.broadcast_to(0, x.shape), ints(axes)).shape)


@plain("Transpose", also_on_host=True)
def transpose(x: Value, perm: Any = None) -> Value:
    return x.transpose(perm)


@operator("Concat", also_on_host=True)
def concat(node: Node) -> Run:
    axis, join = node.get("axis"), np.concatenate if node.on_host else joining.cat
    return lambda *parts: join(parts, axis)


@operator("Split", settings=(1,), also_on_host=True)
def split(node: Node) -> Run:
    axis, fixed, parts = node.get("axis", 0), node.get("split"), node.get("num_outputs", len(node.outputs))

    def run(x: Value, sizes: Any = fixed) -> Any:
        own = resolve_axis(axis, x.shape)
        size, step = x.shape[own], -(-x.shape[own] // parts)
        sizes = ints(sizes) or [max(min(step, size - part * step), 0) for part in range(len(node.outputs))]
        if isinstance(x, Tensor):
            return joining.split_with_sizes.apply(x, sizes, own)
        return tuple(
            along(x, own, slice(end - n, end)) for n, end in zip(sizes, np.cumsum(sizes), strict=True)
        )

    return run


@plain("Expand", settings=(1,), also_on_host=True)
def expand(x: Value, shape: Any) -> Value:
    wanted = broadcast_shapes(x.shape, tuple(ints(shape)))
    if not isinstance(x, Tensor):
        return np.broadcast_to(x, wanted)
    return x if wanted == x.shape else broadcast_to(x, wanted)


@plain("Tile", settings=(1,))
def tile(x: Tensor, repeats: Any) -> Tensor:
    return joining.tile(x, ints(repeats))


@plain("DepthToSpace")
def depth_to_space(x: Tensor, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (images, _, height, width), channels = x.shape, x.shape[1] // blocksize**2
    if mode == "DCR":
        x = x.reshape(images, blocksize, blocksize, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(images, channels, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(images, channels, height * blocksize, width * blocksize)


@plain("SpaceToDepth")
def space_to_depth(x: Tensor, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    images, channels, height, width = *x.shape[:2], x.shape[2] // blocksize, x.shape[3] // blocksize
    x = x.reshape(images, channels, height, blocksize, width, blocksize)
    x = x.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return x.reshape(images, channels * blocksize**2, height, width)
