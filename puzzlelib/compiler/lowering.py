"""From the Steps of a trace to the launches of a plan."""

from collections.abc import Sequence
from typing import NamedTuple

from ..opencl import Driver
from ..opencl.trace import Enqueue, Step
from .graph import Fate, Graph, Node, Preparation
from .rehearsal import Slots
from .rules import rewrite


class Lowered(NamedTuple):
    launches: list[Node]  # all of an Enqueue
    slots: Slots
    preparations: list[Preparation]
    flops: int


def lower(driver: Driver, steps: Sequence[Step], fates: tuple[Fate, ...], inference: bool) -> Lowered:
    slots, flops = Slots(driver, fates), driver.runtime.flops
    simple = [
        (origin, each)
        for origin, step in enumerate(steps)
        for each in (
            slots.steps_of(step, False) if getattr(step.primitive, "is_composite", False) else [step]
        )
    ]
    graph = Graph([step for _, step in simple], slots.fates, inference)
    rewrite(graph)

    launches = []
    for node in graph.nodes():
        step, origin = Step(node.primitive, node.reads, node.writes), simple[node.position][0]
        parts = [step] if isinstance(node.primitive, Enqueue) else slots.steps_of(step, to_launches=True)
        launches += [Node(*each, origin) for each in parts]
    flops, driver.runtime.flops = driver.runtime.flops - flops, flops
    return Lowered(launches, slots, graph.preparations, flops)
