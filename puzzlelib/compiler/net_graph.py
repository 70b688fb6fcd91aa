"""The graph of a compiled call, which may also hold work that is done ahead of it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..kernels.fusion.graph import OUTSIDE, Graph, Limits, Liveness
from ..kernels.launch.layouts import USUAL_AXES
from ..opencl.tensor import Tensor
from ..opencl.trace import Ref, Step

# More would not fit in a kernel's arguments or a GPU's registers, or take long to build.
_LIMITS = Limits(calls=32, numbers=16, axes=USUAL_AXES, integers=False)


class Preparation(NamedTuple):
    """Work on weights alone, whose results are kept until one of them changes."""

    function: Callable[..., Sequence[Tensor]]
    reads: tuple[Any, ...]
    slots: list[int]  # of the results


class NetGraph(Graph):
    def __init__(self, steps: Sequence[Step], liveness: list[Liveness], inference: bool) -> None:
        super().__init__(steps, liveness, _LIMITS)
        self.inference = inference
        self.preparations: list[Preparation] = []

    def can_prepare_from(self, ref: Ref) -> bool:
        """Preparations read only what the call is given, and not each other's results."""
        is_prepared = any(ref.slot in each.slots for each in self.preparations)
        return self.inference and self.is_constant(ref) and not is_prepared

    def prepare(
        self, function: Callable[..., Sequence[Tensor]], reads: tuple[Any, ...], count: int
    ) -> list[int]:
        """The slots of the results of `function(*reads)`, in which a number is packed."""
        slots = [self.add_slot(OUTSIDE) for _ in range(count)]
        self.preparations.append(Preparation(function, reads, slots))
        return slots
