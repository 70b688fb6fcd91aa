"""Channels-last inside a plan, where convolutions multiply on a matrix path. images.py states the rule."""

from ...kernels.fusion.graph import Node
from ...opencl import Target
from ..net_graph import NetGraph
from .images import put_channels_last
from .weights import with_weights_in_order


def lay_out(graph: NetGraph, target: Target) -> list[Node]:
    """The nodes of a graph whose fusion is done, in their order. Some may then share a position."""
    return with_weights_in_order(graph, target) if put_channels_last(graph, target) else list(graph.nodes())
