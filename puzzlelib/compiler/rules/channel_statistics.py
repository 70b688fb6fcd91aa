"""Batch norm's statistics are gathered in the epilogue of the convolution before it."""

import math

from ...kernels.conv.passes import Convolution
from ...kernels.fusion.graph import Graph, Node
from ...kernels.gemm.epilogue import Multiply
from ...kernels.reducing.moments import Moments
from ...opencl.dtypes import FLOAT32


def move_statistics_into_convolutions(graph: Graph) -> None:
    for moments in graph.nodes(Moments):
        (x,), (mean, variance) = moments.reads, moments.writes
        conv = graph.source(x, moments, Multiply)
        if not conv or not isinstance(conv.primitive.multiplication, Convolution) or any(conv.writes[1:]):
            continue
        y = conv.writes[0]
        by_channel = moments.primitive.axes == (0, 2) and x.shape == (*y.shape[:2], math.prod(y.shape[2:]))
        # A GPU's largest float64 tiles leave no local memory for it.
        if by_channel and mean.dtype == FLOAT32 and graph.can_move(moments, conv.position):
            graph.replace(
                [conv, moments], Node(conv.primitive, conv.reads, (y, None, mean, variance), conv.position)
            )
