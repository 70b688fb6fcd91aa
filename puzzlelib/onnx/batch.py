"""One graph for any batch, from those of a few batches.

Sizes reach a graph as constants. Where the graphs have different ones, nodes compute them from the input.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError
from .graph import Graph, integers

# Two fix a line and the third tests it. They are above the sizes that broadcast, or that a slice usually has.
BATCHES = 3, 4, 6


def expect_alike(graphs: Sequence[Graph]) -> None:
    if any(other.lines != graphs[0].lines or other.weights != graphs[0].weights for other in graphs[1:]):
        raise _refusal("its operations")


def free_the_batch(graphs: Sequence[Graph], source: str, axis: int) -> None:
    """Change the first graph. The batch is that axis of the input `source`."""
    graph = graphs[0]
    expect_alike(graphs)
    body, graph.lines = graph.lines, []
    shapes = {line.inputs[1] for line in body if line.kind == "Reshape"}

    def add(kind: str, *inputs: Any, **attributes: Any) -> str:
        name = f"/batch{graph.add(kind, *inputs, **attributes)}"
        graph.lines[-1] = graph.lines[-1]._replace(outputs=(name,))
        return name

    size: list[str] = []

    def computed(values: list[NDArray[Any]]) -> str:
        slope = values[1] - values[0]
        start = values[0] - BATCHES[0] * slope
        if values[0].dtype == np.bool_ or not np.allclose(start + BATCHES[2] * slope, values[2], 1e-6, 0):
            raise _refusal("a constant")
        size[:] = size or [add("Gather", add("Shape", source), np.int64(axis))]
        return add("Add", add("Mul", add("Cast", size[0], to=slope.dtype), slope), start)

    replaced = {}
    for name, first in list(graph.constants.items()):
        values = [each.constants[name] for each in graphs]
        if all(np.array_equal(first, other, equal_nan=True) for other in values[1:]):
            continue
        if all(first.shape == other.shape for other in values):
            differs = (values[0] != values[1]) | (values[0] != values[2])
            if name in shapes and differs.sum() == 1 and first.min() > 0:
                graph.constants[name] = np.where(differs, -1, first)
            else:
                replaced[name] = computed(values)
        else:  # an initial state, say: one row, for each sample
            sizes = zip(first.shape, values[1].shape, strict=True)
            row = first[tuple(slice(None) if a == b else slice(1) for a, b in sizes)]
            if all(np.array_equal(np.broadcast_to(row, each.shape), each, equal_nan=True) for each in values):
                replaced[name] = add("Expand", row, computed([integers(*each.shape) for each in values]))
            else:
                replaced[name] = _counting(values, add, computed)
    for line in body:
        graph.lines.append(line._replace(inputs=tuple(replaced.get(name, name) for name in line.inputs)))


def _counting(values: list[NDArray[Any]], add: Any, computed: Any) -> str:
    """arange(len(x)), with which a net picks something of each sample."""
    if not all(np.array_equal(each.ravel(), np.arange(each.size)) for each in values):
        raise _refusal("a constant")
    size = computed([np.array(each.size, np.int64) for each in values])
    counts = add("Range", np.int64(0), size, np.int64(1))
    shape = computed([integers(*each.shape) for each in values])
    return str(add("Cast", add("Reshape", counts, shape), to=values[0].dtype))


def _refusal(what: str) -> ArgumentError:
    return ArgumentError(
        f"the batch size changes {what} of this net in a way that the file cannot follow. If its batch is "
        "another axis, pass batch_axis; batch_axis=None fixes all sizes"
    )
