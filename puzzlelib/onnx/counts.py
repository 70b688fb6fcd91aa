"""One graph for any number of elements that a mask, `unique` or `nms` selects.

Such a count reaches a graph as a constant wherever the net uses it. So the net runs again with everything
selected twice, and the two graphs show those places.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..ops import detection
from ..ops.movement import sorting
from ..ops.movement.joining import cat
from .graph import Graph

COUNTING = sorting.flat_nonzero, sorting.coordinates, sorting.distinct, detection.nms


def doubled(function: Any, args: Sequence[Any], result: Any) -> Any:
    if not isinstance(result, tuple):
        return cat([result, result])
    inverse = 1 if function is sorting.distinct and args[1] else None  # which has the input's shape
    return tuple(each if place == inverse else cat([each, each]) for place, each in enumerate(result))


def free_the_counts(graph: Graph, twice: Graph) -> None:
    """Change the first graph."""
    if graph.lines != twice.lines or graph.weights != twice.weights:
        raise count_refusal()
    shapes = {line.inputs[1] for line in graph.lines if line.kind == "Reshape"}
    for name, first in list(graph.constants.items()):
        if not np.array_equal(first, second := twice.constants[name], equal_nan=True):
            if name not in shapes or (first != second).sum() != 1 or first.min() < 1:
                raise count_refusal()
            graph.constants[name] = np.where(first != second, -1, first)


def count_refusal() -> ArgumentError:
    return ArgumentError(
        "this net uses the number of elements that a mask, nonzero, unique or nms gives, in a way that "
        "the file cannot follow. Use pz.where, and mask.sum() for that number"
    )
