"""Running a function on Tensors that have no memory, to learn its Steps."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...errors import ArgumentError, DTypeError
from ...opencl.dtypes import DType
from ...opencl.recording import intercepting
from ...opencl.runtime import Dynamic
from ...opencl.storage import Storage
from ...opencl.tensor import Tensor, on_storage
from ...opencl.trace import Ref, Step, Tape, Trace
from ..cores.map import Elementwise
from ..cores.sums import Sums
from ..gemm.epilogue import Multiply
from ..launch import refuse_recorded
from ..launch.primitive import pack_number


class Captured(NamedTuple):
    steps: tuple[Step, ...]
    inputs: tuple[int, ...]  # the slots that were there before
    results: tuple[Ref, ...]
    returned: Any
    like: Tensor
    tape: Tape
    arguments: dict[int, Tensor]  # by slot

    def tensor(self, slot: int) -> Tensor:
        """An argument, or what the function found elsewhere."""
        if slot in self.arguments:
            return self.arguments[slot]
        found = self.tape.slots[slot]
        storage = found.storage() or Storage(found.memory, found.nbytes)
        reads = (ref for step in self.steps for ref in step.reads if isinstance(ref, Ref))
        dtype = next(ref.dtype for ref in reads if ref.slot == slot)
        return on_storage(self.like.driver, storage, found.base, (0,), dtype)

    def number(self, packed: tuple[Dynamic | bytes, DType], wanted: DType) -> bytes:
        dynamic, packed_as = packed
        value = dynamic if isinstance(dynamic, bytes) else self.tape.values[int(dynamic.parts[0])]
        return value if packed_as == wanted else pack_number(np.frombuffer(value, packed_as).item(), wanted)


def map_nested(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_nested(function, each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        items = [map_nested(function, each) for each in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return function(value) if isinstance(value, Tensor) else value


class _Capture(Trace):
    _most_steps, is_eager = math.inf, True

    def __init__(self, name: str, like: Tensor) -> None:
        super().__init__(like.driver, self._refuse_to_run)
        self._name = name

    def _refuse_to_run(self, *_: Any) -> None:
        raise ArgumentError(
            f"{self._name} reads a Tensor's value on the host, as `if x:`, float(x) and x.get() do, "
            "which cannot be fused: use where"
        )

    def add(self, step: Step, written: Any) -> None:
        primitive = step.primitive
        if not isinstance(primitive, Elementwise | Sums) or not primitive.expression.is_joinable:
            raise ArgumentError(f"{self._name} uses {_name_of(primitive)}, which cannot be fused")
        if any(tensor._storage.trace is not self for tensor in written):
            raise ArgumentError(f"{self._name} writes in place, which cannot be fused: return the new value")
        self._urgent = False  # nothing is deferred beyond the call
        super().add(step, written)

    def launch(self, runtime: Any, kernel: Any, *others: Any, **named: Any) -> bool:
        raise ArgumentError(f"{self._name} uses {kernel.label}, which cannot be fused")


def _name_of(primitive: Any) -> str:
    if isinstance(primitive, Multiply):
        return "matmul" if hasattr(primitive.multiplication, "product") else "conv"
    if isinstance(primitive, Elementwise):
        return primitive.expression.functions[0]
    return str(type(primitive).__module__.rpartition(".")[2])


def capture(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Captured:
    given: list[Tensor] = []
    map_nested(given.append, (args, kwargs))
    refuse_recorded(name, given)
    if not given:
        raise DTypeError(f"{name} got no Tensor: use puzzlelib.to_device")
    trace, arguments = _Capture(name, given[0]), {}

    def stand_in(tensor: Tensor) -> Tensor:
        trace.driver.runtime.expect_own(tensor, name)
        storage = Storage(None, tensor.nbytes, trace)
        twin = on_storage(trace.driver, storage, 0, tensor.shape, tensor.dtype)
        arguments[trace.ref(twin).slot] = tensor
        return twin

    with intercepting(trace, instead_of=Trace):
        returned = function(*map_nested(stand_in, args), **map_nested(stand_in, kwargs))
        outputs: list[Tensor] = []
        map_nested(outputs.append, returned)
        if not outputs:
            raise DTypeError(f"{name} must return a Tensor or a tuple of them, got {type(returned).__name__}")
        refuse_recorded(name, outputs)  # it may have found a Parameter elsewhere
        # A result that was there before needs memory of its own.
        written = {ref.slot for step in trace.tape.steps for ref in step.writes if ref}
        results = tuple(trace.ref(y if trace.ref(y).slot in written else y.detach().copy()) for y in outputs)
    tape = trace.tape
    read = {ref.slot for step in tape.steps for ref in step.reads if isinstance(ref, Ref)}
    inputs = tuple(sorted(slot for slot in read if slot in arguments or tape.slots[slot].memory is not None))
    if any(ref and ref.slot in arguments for step in tape.steps for ref in step.writes):
        raise ArgumentError(f"{name} writes in place, which cannot be fused: return the new value")
    return Captured(tuple(tape.steps), inputs, results, returned, given[0], tape, arguments)
