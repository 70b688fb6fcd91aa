"""Running an Primitive on Tensors that stand in for the real ones, to learn the Steps that it consists of."""

import math
from typing import Any

from ..opencl import Driver, no_grad
from ..opencl.recording import intercepting
from ..opencl.storage import Storage
from ..opencl.tensor import on_storage
from ..opencl.trace import Ref, Step, Tape, Trace
from ..opencl.views import View
from .graph import Fate, refs


class _Rehearsal(Trace):
    _most_steps, is_eager = math.inf, True

    def dynamic(self, value: bytes) -> bytes:
        """It follows from the Primitive, so it is the same at each run."""
        return value


class Slots:
    """Those of a Tape, followed by those that planning adds."""

    def __init__(self, driver: Driver, fates: tuple[Fate, ...]) -> None:
        self.driver, self.fates = driver, list(fates)
        self.held: dict[int, tuple[Storage, int]] = {}  # what launchers keep between calls, with its base

    def steps_of(self, step: Step, to_launches: bool) -> list[Step]:
        """The Primitives that `step` performs, or all its launches. Their workspace gets new slots."""
        trace = _Rehearsal(self.driver, _never, defers=not to_launches)
        storages = {ref.slot: Storage(None, 0, trace) for ref in refs((*step.reads, *step.writes))}

        def stand_in(item: Any) -> Any:
            if not isinstance(item, Ref):
                return item
            tensor = on_storage(self.driver, storages[item.slot], item.offset, item.shape, item.dtype)
            return tensor if item.strides is None else View(tensor, item.shape, item.strides)

        with intercepting(trace, instead_of=Trace), no_grad():
            step.primitive.run(list(map(stand_in, step.reads)), list(map(stand_in, step.writes)))
        slots = self._number(trace.tape, {storage.serial: slot for slot, storage in storages.items()})

        def renamed(items: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(
                Ref(slots[each.slot], *each[1:]) if isinstance(each, Ref) else each for each in items
            )

        return [Step(each.primitive, renamed(each.reads), renamed(each.writes)) for each in trace.tape.steps]

    def _number(self, tape: Tape, by_serial: dict[int, int]) -> list[int]:
        for slot in tape.slots:
            if slot.serial not in by_serial:
                by_serial[slot.serial] = len(self.fates)
                if slot.memory is not None and (storage := slot.storage()):
                    self.held[len(self.fates)] = storage, slot.base
                self.fates.append(Fate(slot.memory is None, slot.memory is not None, slot.nbytes))
        return [by_serial[slot.serial] for slot in tape.slots]


def _never(trace: Trace, tape: Tape) -> None:
    raise AssertionError("an Primitive must not wait for the device")
