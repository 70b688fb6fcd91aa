"""From the Steps of a fused function to its passes over memory."""

import math
from typing import NamedTuple

import numpy as np

from ...opencl.dtypes import FLOAT32, FLOAT64, DType
from ...opencl.trace import Ref, Step
from ..cores.map import Elementwise
from ..cores.map_reduce import MapReduce
from ..launch import planned
from ..launch.primitive import pack_number
from .graph import OUTSIDE, Graph, Limits, Liveness
from .refusals import expect_fusible
from .rounding import widen_intermediates
from .rules.cleanup import drop_dead_code, rename_overwritten
from .rules.horizontal import join_all_siblings
from .rules.recompute import recompute_everywhere

# The user has asked for the fewest passes, so nothing is weighed. Integers that are not exact are refused.
_LIMITS = Limits(calls=math.inf, numbers=math.inf, axes=math.inf, integers=True)
_RULES = rename_overwritten, widen_intermediates, recompute_everywhere, drop_dead_code, join_all_siblings


class Scalar(NamedTuple):
    """A number of the call."""

    place: int  # among the values of its Tape
    packed_as: DType

    def packed(self, values: list[bytes], real: DType) -> bytes:
        value = values[self.place]
        return (
            value
            if self.packed_as == real
            else pack_number(np.frombuffer(value, self.packed_as).item(), real)
        )


class Pass(NamedTuple):
    primitive: Elementwise | MapReduce
    reads: tuple[Ref | Scalar, ...]
    writes: tuple[Ref, ...]


@planned
def passes_for(
    name: str, steps: tuple[Step, ...], sizes: tuple[int | None, ...], results: tuple[Ref, ...]
) -> list[Pass]:
    """`sizes` has the bytes of each slot that the function makes, and None for each input."""
    returned = {ref.slot for ref in results}
    liveness = [
        OUTSIDE if size is None else Liveness(True, slot in returned, size) for slot, size in enumerate(sizes)
    ]
    graph = Graph(steps, liveness, _LIMITS)
    expect_fusible(name, graph, results)
    drop_dead_code(graph)
    _compute_in_one_type(graph)
    for rule in _RULES:
        rule(graph)
    return [Pass(node.primitive, node.reads, node.writes) for node in graph.nodes()]


def _compute_in_one_type(graph: Graph) -> None:
    real = FLOAT64 if any(node.primitive.real == FLOAT64 for node in graph.nodes()) else FLOAT32
    for node in graph.nodes():
        own = node.primitive
        node.reads = tuple(
            each if isinstance(each, Ref) else Scalar(each.parts[0], own.real) for each in node.reads
        )
        node.primitive = own._replace(real=real)
