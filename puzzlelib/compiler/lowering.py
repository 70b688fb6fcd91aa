"""From the Steps of a trace to the launches of a plan."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..kernels.fusion.capture import Capture
from ..kernels.fusion.graph import Liveness, Node, refs
from ..opencl import Driver, no_grad
from ..opencl.intercept import Enqueue
from ..opencl.storage import Storage
from ..opencl.trace import Ref, Step
from .batched_sums import batch_sums, column_sum_of, may_wait
from .layout import lay_out
from .net_graph import NetGraph, Preparation
from .rules import rewrite


class Traced(NamedTuple):
    """All that a plan depends on of a Tape."""

    steps: tuple[Step, ...]
    liveness: tuple[Liveness, ...]  # by slot
    is_backward: tuple[bool, ...]  # by Step
    inference: bool


class LaunchList(NamedTuple):
    launches: list[Node]  # all of an Enqueue
    liveness: list[Liveness]  # the slots of the Tape, followed by those that planning adds
    held: dict[int, tuple[Storage, int]]  # by slot: what launchers keep between calls, with its base
    preparations: list[Preparation]
    flops: int


def lower(driver: Driver, traced: Traced) -> LaunchList:
    liveness, flops = list(traced.liveness), driver.runtime.flops
    held: dict[int, tuple[Storage, int]] = {}
    steps, origins = [], []
    for origin, step in enumerate(traced.steps):
        is_composite = getattr(step.primitive, "is_composite", False)
        parts = _Expansion(driver, defers=True).steps_of(step, liveness, held) if is_composite else [step]
        steps += parts
        origins += [origin] * len(parts)
    graph = NetGraph(steps, liveness, traced.inference)
    graph.in_backward = {position for position, origin in enumerate(origins) if traced.is_backward[origin]}
    rewrite(graph)

    def launches_of(node: Node, keeps_sums: bool = False) -> Iterator[Node]:
        step = Step(node.primitive, node.reads, node.writes)
        if isinstance(node.primitive, Enqueue) or (keeps_sums and column_sum_of(step)):
            yield node
            return
        expansion = _KeepingSums(driver) if keeps_sums else _Expansion(driver, defers=False)
        for part in expansion.steps_of(step, liveness, held):
            yield from launches_of(Node(*part, node.position), keeps_sums)

    target, nodes = driver.runtime.target, list[Node]()
    for node in lay_out(graph, target):
        placed = Node(node.primitive, node.reads, node.writes, origins[node.position])
        nodes += launches_of(placed, keeps_sums=target.is_gpu and node.position in graph.in_backward)
    launches = [each for node in batch_sums(nodes, liveness, target) for each in launches_of(node)]
    flops, driver.runtime.flops = driver.runtime.flops - flops, flops
    return LaunchList(launches, liveness, held, graph.preparations, flops)


class _Expansion(Capture):
    """Finds the primitives that a Step performs or, unless it `defers`, all its launches."""

    is_eager = True

    def dynamic(self, value: bytes) -> bytes:
        """It follows from the primitive, so it is the same at each run."""
        return value

    def steps_of(
        self, step: Step, liveness: list[Liveness], held: dict[int, tuple[Storage, int]]
    ) -> list[Step]:
        """Their workspace gets new slots."""
        used = {ref.slot: ref.dtype for ref in refs((*step.reads, *step.writes))}
        storages = {slot: self.stand_in(slot, (0,), dtype)._storage for slot, dtype in used.items()}
        reads, writes = (
            [each.on(self.driver, storages[each.slot]) if isinstance(each, Ref) else each for each in items]
            for items in (step.reads, step.writes)
        )
        with self.capturing(), no_grad():
            step.primitive.run(reads, writes)

        slots = dict(self.originals)
        for index, slot in enumerate(self.tape.slots):
            if index not in slots:
                slots[index] = len(liveness)
                if slot.memory is not None and (storage := slot.storage()):
                    held[len(liveness)] = storage, slot.base
                liveness.append(Liveness(slot.memory is None, slot.memory is not None, slot.nbytes))

        def renamed(items: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(
                Ref(slots[each.slot], *each[1:]) if isinstance(each, Ref) else each for each in items
            )

        return [Step(each.primitive, renamed(each.reads), renamed(each.writes)) for each in self.tape.steps]


class _KeepingSums(_Expansion):
    """Finds the launches of a Step, except those of the sums that may wait for others."""

    def defer(self, primitive: Any, reads: Sequence[Any], writes: Sequence[Any]) -> bool:
        return may_wait(primitive) and super().defer(primitive, reads, writes)
