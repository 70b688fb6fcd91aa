"""Running code on stand-ins, which are Tensors without memory, to learn the Steps that it consists of."""

import math
from collections.abc import Sequence
from typing import Any

from ...opencl import Driver, DType, Shape
from ...opencl.recording import intercepting
from ...opencl.storage import Storage
from ...opencl.tensor import Tensor, on_storage
from ...opencl.trace import Step, Tape, Trace


class Capture(Trace):
    """A Trace that never runs."""

    _most_steps = math.inf

    def __init__(self, driver: Driver, defers: bool = True) -> None:
        super().__init__(driver, _never, defers)
        self.originals: dict[int, Any] = {}  # by slot: what each stand-in is for

    def stand_in(self, original: Any, shape: Shape, dtype: DType) -> Tensor:
        return self.note(original, on_storage(self.driver, Storage(None, 0, self), 0, shape, dtype))

    def note(self, original: Any, stand_in: Tensor) -> Tensor:
        self.originals[self.ref(stand_in).slot] = original
        return stand_in

    def capturing(self) -> intercepting:
        return intercepting(self, instead_of=Trace)

    def add(self, step: Step, written: Sequence[Tensor]) -> None:
        self._urgent = False  # nothing is deferred, so memory that PyOpenCL shares is no reason to run
        super().add(step, written)


def _never(trace: Trace, tape: Tape) -> None:
    raise AssertionError("captured code must not wait for the device")
