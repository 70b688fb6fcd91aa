"""Running an Operation on Tensors that stand in for the real ones, to learn the Steps that it consists of."""

import math
from typing import Any

from ..kernels.launch.views import View
from ..opencl import Driver, no_grad
from ..opencl.recording import state
from ..opencl.tensor import Storage, on_storage
from ..opencl.trace import Program, Ref, Step, Trace
from .graph import Fate, refs


class _Rehearsal(Trace):
    _most_steps = math.inf

    def late(self, value: bytes) -> bytes:
        """It follows from the Operation, so it is the same at each run."""
        return value


class Slots:
    """Those of a Program, followed by those that planning adds."""

    def __init__(self, driver: Driver, fates: tuple[Fate, ...]) -> None:
        self.driver, self.fates = driver, list(fates)
        self.held: dict[int, tuple[Storage, int]] = {}  # what launchers keep between calls, with its base

    def steps_of(self, step: Step, to_launches: bool) -> list[Step]:
        """The Operations that `step` performs, or all its launches. Their workspace gets new slots."""
        trace = _Rehearsal(self.driver, _never, defers=not to_launches)
        storages = {ref.slot: Storage(None, 0, trace) for ref in refs((*step.reads, *step.writes))}

        def stand_in(item: Any) -> Any:
            if not isinstance(item, Ref):
                return item
            tensor = on_storage(self.driver, storages[item.slot], item.offset, item.shape, item.dtype)
            return tensor if item.strides is None else View(tensor, item.shape, item.strides)

        outer, state.trace = state.trace, trace
        try:
            with no_grad():
                step.operation.run(list(map(stand_in, step.reads)), list(map(stand_in, step.writes)))
        finally:
            state.trace = outer
        slots = self._number(trace.program, {storage.serial: slot for slot, storage in storages.items()})

        def renamed(items: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(
                Ref(slots[each.slot], *each[1:]) if isinstance(each, Ref) else each for each in items
            )

        return [
            Step(each.operation, renamed(each.reads), renamed(each.writes)) for each in trace.program.steps
        ]

    def _number(self, program: Program, by_serial: dict[int, int]) -> list[int]:
        for slot in program.slots:
            if slot.serial not in by_serial:
                by_serial[slot.serial] = len(self.fates)
                if slot.memory is not None and (storage := slot.storage()):
                    self.held[len(self.fates)] = storage, slot.base
                self.fates.append(Fate(slot.memory is None, slot.memory is not None, slot.nbytes))
        return [by_serial[slot.serial] for slot in program.slots]


def _never(trace: Trace, program: Program) -> None:
    raise AssertionError("an Operation must not wait for the device")
