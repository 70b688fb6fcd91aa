"""Operators that rearrange elements. Tensors speak NumPy's dialect, so most serve the host as they are."""

import math
from typing import Any

import numpy as np

from ...errors import ArgumentError
from ...opencl import Tensor
from ...opencl.shapes import broadcast_shapes, pad_shape, resolve_axis
from ...ops.movement import joining
from .node import Node, Run, Value, along, ints, operator


@operator("Identity", also_on_host=True)
def identity(node: Node) -> Run:
    return lambda x: x


@operator("Reshape", settings=(1,), also_on_host=True)
def reshape(node: Node) -> Run:
    keeps_zeros = node.get("allowzero", 0)
    return lambda x, shape: x.reshape(
        [n if n or keeps_zeros else x.shape[i] for i, n in enumerate(ints(shape))]
    )


def as_matrix(x: Value, axis: int) -> Value:
    if not -x.ndim <= axis <= x.ndim:
        raise ArgumentError(f"axis {axis} is out of range for shape {x.shape}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Flatten", also_on_host=True)
def flatten(node: Node) -> Run:
    axis = node.get("axis", 1)
    return lambda x: as_matrix(x, axis)


@operator("Squeeze", settings=(1,), also_on_host=True)
def squeeze(node: Node) -> Run:
    fixed = node.get("axes")

    def run(x: Value, axes: Any = fixed) -> Value:
        dropped = None if axes is None else tuple(ints(axes))
        return x.reshape(np.broadcast_to(0, x.shape).squeeze(dropped).shape)

    return run


@operator("Unsqueeze", settings=(1,), also_on_host=True)
def unsqueeze(node: Node) -> Run:
    fixed = node.get("axes")
    return lambda x, axes=fixed: x.reshape(np.expand_dims(np.broadcast_to(0, x.shape), ints(axes)).shape)


@operator("Transpose", also_on_host=True)
def transpose(node: Node) -> Run:
    order = node.get("perm")
    return lambda x: x.transpose(order)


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


@operator("Expand", settings=(1,), also_on_host=True)
def expand(node: Node) -> Run:
    def run(x: Value, shape: Any) -> Value:
        wanted = broadcast_shapes(x.shape, tuple(ints(shape)))
        if not isinstance(x, Tensor):
            return np.broadcast_to(x, wanted)
        repeats = [
            size if own == 1 else 1 for own, size in zip(pad_shape(x.shape, len(wanted)), wanted, strict=True)
        ]
        return x if wanted == x.shape else joining.tile(x, repeats)

    return run


@operator("Tile", settings=(1,))
def tile(node: Node) -> Run:
    return lambda x, repeats: joining.tile(x, ints(repeats))


@operator("DepthToSpace")
def depth_to_space(node: Node) -> Run:
    block, depth_first = node.get("blocksize"), node.get("mode", "DCR", among=("DCR", "CRD")) == "DCR"

    def run(x: Tensor) -> Tensor:
        (images, _, height, width), channels = x.shape, x.shape[1] // block**2
        if depth_first:
            x = x.reshape(images, block, block, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
        else:
            x = x.reshape(images, channels, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
        return x.reshape(images, channels, height * block, width * block)

    return run


@operator("SpaceToDepth")
def space_to_depth(node: Node) -> Run:
    block, depth_first = node.get("blocksize"), node.get("mode", "DCR", among=("DCR", "CRD")) == "DCR"

    def run(x: Tensor) -> Tensor:
        images, channels, height, width = *x.shape[:2], x.shape[2] // block, x.shape[3] // block
        x = x.reshape(images, channels, height, block, width, block)
        x = x.transpose((0, 3, 5, 1, 2, 4) if depth_first else (0, 1, 3, 5, 2, 4))
        return x.reshape(images, channels * block**2, height, width)

    return run
