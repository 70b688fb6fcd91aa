"""The primitives that have kernels for both layouts of an image: convolutions and pooling."""

import itertools
from typing import Any, NamedTuple

from ...kernels.conv.depthwise import channels_last as depthwise
from ...kernels.conv.passes import Convolution, ConvolutionGradient
from ...kernels.conv.problem import Pass, Problem
from ...kernels.fusion.graph import Node, refs
from ...kernels.gemm.epilogue import Multiply
from ...kernels.launch import matrix_for
from ...kernels.spatial.adaptive_pooling import GlobalAverage
from ...kernels.spatial.pooling import Pool
from ...opencl import Target
from ...opencl.trace import Ref
from ..rules.channel_statistics import ConvolutionAndUpdate


class Port(NamedTuple):
    """Images that one node can take channels-last, but only all together."""

    images: tuple[Ref, ...]  # each as (batch, channels, *sizes)
    sides: tuple[bool, bool] = (True, True)  # of a convolution: whether they are on x's, and on y's
    gains: bool = False


def convolution_of(node: Node) -> tuple[Problem, Pass] | None:
    primitive = node.primitive
    if isinstance(primitive, ConvolutionGradient):
        return primitive.problem, primitive.which
    if isinstance(primitive, ConvolutionAndUpdate):
        return primitive.convolution.problem, "conv"
    if isinstance(primitive, Multiply) and isinstance(primitive.multiplication, Convolution):
        return primitive.multiplication.problem, "conv"
    return None


def ports_of(node: Node, target: Target) -> list[Port]:
    if isinstance(node.primitive, Pool | GlobalAverage):
        return [Port(tuple(refs((*node.reads, *node.writes))))]
    found = convolution_of(node)
    if found is None or matrix_for(target, node.writes[0].dtype) is None:
        return []
    (p, which), first, out = found, node.reads[0], node.writes[0]
    if which == "conv":
        alike = (node.reads[3], node.writes[1]) if isinstance(node.primitive, Multiply) else ()
        x, y = (first,), (out, *(each._replace(shape=out.shape) for each in refs(alike)))
    else:
        x, y = (out if which == "conv_backward_data" else node.reads[1],), (first,)
    if depthwise.suits(p):
        return [Port(x + y)]
    # An operand is then fetched in 16 bytes. A result gains only where that is so, or nothing would change.
    x_last, y_last = p.channels_last
    ports = [
        Port(x, (True, False), which != "conv_backward_data" or y_last),
        Port(y, (False, True), which != "conv" or x_last),
    ]
    return list(itertools.compress(ports, p.gains_from_channels_last(target, out.dtype)))


def with_channels_last(node: Node, port: Port) -> Node:
    primitive: Any = node.primitive
    if (found := convolution_of(node)) is None:
        primitive = primitive._replace(channels_last=True)
    else:
        x_last, y_last = (old or new for old, new in zip(found[0].channels_last, port.sides, strict=True))
        problem = found[0]._replace(channels_last=(x_last, y_last))
        if isinstance(primitive, ConvolutionGradient):
            primitive = primitive._replace(problem=problem)
        else:
            field = "multiplication" if isinstance(primitive, Multiply) else "convolution"
            primitive = primitive._replace(**{field: Convolution(problem)})
    return Node(primitive, node.reads, node.writes, node.position)
