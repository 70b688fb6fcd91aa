"""The order in which a pass over channels-last images takes its weights, or gives their gradient."""

import math

from ...opencl import Shape
from .problem import Pass, Problem


def transposition_of(p: Problem, which: Pass) -> Shape | None:
    """As (count, rows, columns): the stack of matrices whose transposition leads from the user's weights to
    the pass's, or from the pass's gradient to the user's. None if the pass keeps to the user's order.

    K runs along the weights as it does along the image: by taps, and within each by channels or filters.
    """
    filters, taps, (x_last, y_last) = p.groups * p.filters, math.prod(p.kernel), p.channels_last
    is_depthwise = p.channels == p.filters == 1
    if which == "conv_backward_weights":
        return (filters, taps, p.channels) if x_last and not is_depthwise else None
    if which == "conv" and not is_depthwise:
        return (filters, p.channels, taps) if x_last else None
    return (1, filters, p.channels * taps) if y_last else None
