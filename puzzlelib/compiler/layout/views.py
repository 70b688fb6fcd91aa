"""Maps and reductions over channels-last buffers: their operands get other strides, and their axes another
order, so that vectors run along the channels."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...kernels.fusion.graph import Graph, Node, refs, shape_of, size_of, strides_in
from ...kernels.fusion.joining import split_axes
from ...kernels.launch.layouts import is_transposed
from ...opencl import DType
from ...opencl.lazy_copies import MOST_AXES
from ...opencl.shapes import contiguous_strides
from ...opencl.symbols import settled
from ...opencl.trace import Ref


class Image(NamedTuple):
    """What a buffer holds, any number of times."""

    channels: int
    pixels: int
    dtype: DType

    @classmethod
    def of(cls, ref: Ref) -> "Image":
        return cls(ref.shape[1], math.prod(ref.shape[2:]), ref.dtype)

    def digits(self, offset: int) -> tuple[int, int, int]:
        """The image, the channel and the pixel at an offset, as the trace has them."""
        plane, pixel = divmod(offset, self.pixels)
        image, channel = divmod(settled(plane), self.channels)
        return image, channel, pixel or 0  # a plain 0 keeps strides plain

    def moved(self, offset: int) -> int:
        image, channel, pixel = self.digits(offset)
        return (image * self.pixels + pixel) * self.channels + channel


Images = Mapping[int, Image]  # by slot


def tied_to(graph: Graph, node: Node, images: Images) -> list[tuple[Ref, Image]] | None:
    """Its other operands that must be channels-last if `images` are. None if it cannot take those."""
    if (finer := _by_digits(node, images)) is None:
        return None
    if (leader := _leader(finer, images)) is None:
        return []
    _, channel_axes, image_axes = leader
    tied = []
    for ref in _operands(finer):
        strides = strides_in(ref, ref.shape)
        if ref.slot not in images and is_transposed(strides, channel_axes[-1]):
            pixels, elements = (
                strides[channel_axes[-1]],
                graph.liveness[ref.slot].nbytes // ref.dtype.itemsize,
            )
            pitch = next((strides[axis] for axis in reversed(image_axes) if strides[axis]), elements)
            if pixels <= 0 or pitch <= 0 or pitch % pixels or elements % pitch:
                return None
            tied.append((ref, Image(settled(pitch // pixels), pixels, ref.dtype)))
    return tied


def over_channels_last(node: Node, images: Images) -> Node | None:
    """The same work once `images` are channels-last, unless some operand would then be read across."""
    if (finer := _by_digits(node, images)) is None:
        return None
    shape, primitive, leader = shape_of(finer), finer.primitive, _leader(finer, images)
    last, count = leader.channel_axes if leader else [], primitive.reductions
    order = sorted(range(len(shape)), key=last.__contains__)
    if any(ref.slot in images for ref in node.writes[:count]):
        return None
    if count:
        kept = [axis for axis in order if axis not in primitive.axes]
        if kept != sorted(kept):  # its results would be in another order
            return None
        primitive = primitive._replace(axes=tuple(i for i, axis in enumerate(order) if axis not in kept))

    def permuted(ref: Any) -> Any:
        if not isinstance(ref, Ref):
            return ref
        offset, strides = ref.offset, strides_in(ref, shape)
        if image := images.get(ref.slot):
            offset, strides = image.moved(offset), tuple(map(image.moved, strides))
        sizes, strides = tuple(shape[axis] for axis in order), tuple(strides[axis] for axis in order)
        return Ref(
            ref.slot, offset, sizes, ref.dtype, None if strides == contiguous_strides(sizes) else strides
        )

    writes = *node.writes[:count], *map(permuted, finer.writes[count:])
    result = Node(primitive, tuple(map(permuted, finer.reads)), writes, node.position)
    if leader and any(is_transposed(strides_in(ref, ref.shape), -1) for ref in _operands(result)):
        return None
    return result


class _Leader(NamedTuple):
    """An operand that moves along both channels and pixels, and so decides the order of the axes."""

    ref: Ref
    channel_axes: list[int]
    image_axes: list[int]


def _leader(node: Node, images: Images) -> _Leader | None:
    for ref in (each for each in _operands(node) if each.slot in images):
        steps = list(map(images[ref.slot].digits, strides_in(ref, ref.shape)))
        image_axes, channel_axes, pixel_axes = (
            [axis for axis, step in enumerate(steps) if step[digit]] for digit in range(3)
        )
        if channel_axes and pixel_axes:
            return _Leader(ref, channel_axes, image_axes)
    return None


def _operands(node: Node) -> list[Ref]:
    return list(refs((*node.reads, *node.writes[node.primitive.reductions :])))


def _by_digits(node: Node, images: Images) -> Node | None:
    """In a shape none of whose axes runs from one plane of `images` into the next, or from one image."""
    shape, parts = shape_of(node), []
    for ref in (each for each in _operands(node) if each.slot in images):
        image, strides = images[ref.slot], strides_in(ref, shape)
        if ref.dtype != image.dtype or not size_of(ref) or min(strides, default=0) < 0:
            return None
        for edge in image.pixels, image.pixels * image.channels:
            for axis, (size, step) in enumerate(zip(shape, strides, strict=True)):
                if step < edge <= step * (size - 1):
                    parts.append((axis, edge // step))
    finer = split_axes(node, parts)
    if finer is None or len(shape_of(finer)) > MOST_AXES:
        return None
    carries = (_carries(ref, images[ref.slot]) for ref in _operands(finer) if ref.slot in images)
    return None if any(carries) else finer


def _carries(ref: Ref, image: Image) -> bool:
    """Whether it passes the end of a plane or of an image, where no stride could follow it any more."""
    _, channel, pixel = image.digits(ref.offset)
    for size, step in zip(ref.shape, strides_in(ref, ref.shape), strict=True):
        _, channels, pixels = image.digits(step)
        channel, pixel = channel + channels * (size - 1), pixel + pixels * (size - 1)
    return channel >= image.channels or pixel >= image.pixels
