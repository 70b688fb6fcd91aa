"""Watching a traced call, to learn what a Replay of it must do."""

import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ..kernels.pointwise.random import Stream, upcoming_stream
from ..opencl import Driver, Tensor
from ..opencl.host_arrays import HostArray
from ..opencl.intercept import Enqueue, Interceptor
from ..opencl.recording import Layer, bypassing, describe, flush, state
from ..opencl.runtime import Runtime
from ..opencl.storage import Storage, storage_serials
from ..opencl.symbols import Formulas, Symbol, column, evaluated, picking, value_of
from ..opencl.tensor import on_storage
from ..opencl.trace import Tape, Trace
from ..opencl.transaction import Transaction
from .lazy import run_tape
from .replay import Count, Inputs, Launches, Replay, Upload


class Fact(NamedTuple):
    """Something that a call did, and that another recording of it must do too."""

    layers: tuple[Layer, ...]
    what: Any


class Constant(NamedTuple):
    """Stands in a Fact for a Storage that the call uploaded, or found elsewhere."""

    serial: int
    checksum: int | None


class Recorder(Interceptor):
    """Once it has an `obstacle`, the call goes on as any other, and the Replay is of no use."""

    def __init__(self, driver: Driver, inputs: Inputs) -> None:
        self.driver, self.inputs, self.formulas = driver, inputs, Formulas()
        self.replay = Replay(self.formulas)
        self.obstacle: str | None = None
        self.facts: list[Fact] = []
        self.has_symbolic_sizes = self.has_written = False
        self.registers: dict[int, int] = {}  # by serial
        for register, storage in enumerate(inputs.storages):
            self.registers.setdefault(storage.serial, register)
        self.replay.registers = len(inputs.storages)
        self.made: dict[int, weakref.ref[Storage]] = {}  # by register: the outputs of plans, and uploads
        self.last_readers: dict[int, Launches] = {}  # by register
        self.uploads: list[Tensor] = []  # held, or a plan would take their memory for its own use
        self.first_serial, self.first_stream = next(storage_serials), upcoming_stream()
        self.counts: list[int] = []
        self._stream = Stream(*map(self.formulas.given, self.first_stream))
        self.replay.stream = (
            self.formulas.variable_of(self._stream[0]),
            self.formulas.variable_of(self._stream[1]),
        )
        self._writes: dict[int, bool] = {}  # by serial, since the last plan: whether a transaction saw it
        self.trace_ahead = Trace(driver, self.run_tape, defers=False)
        self.trace_ahead.inference = True

    def refuse(self, reason: str) -> None:
        if self.obstacle is None:
            self.obstacle = f"{describe(state.layers) or 'it'} {reason}"

    def new_register(self, storage: Storage) -> int:
        register = self.registers[storage.serial] = self.replay.registers
        self.replay.registers += 1
        return register

    def register_of(self, storage: Storage) -> int:
        if storage.shared:
            self.refuse("uses memory that it shares with PyOpenCL")
        if storage.serial not in self.registers:
            if storage.serial > self.first_serial and storage not in self.replay.constants:
                self.refuse("uses a Tensor that no kernel of the call has written")
            self.replay.outside[self.new_register(storage)] = weakref.ref(storage)
        return self.registers[storage.serial]

    def offset_of(self, register: int) -> int:
        return self.inputs.offsets[register] if register < len(self.inputs.offsets) else 0

    def source_of(self, register: int) -> Any:
        """What the register holds, in terms that two recordings share."""
        if register in self.made:
            return "made", list(self.made).index(register)
        storage = self.replay.outside[register]() if register in self.replay.outside else None
        return register if storage is None else Constant(storage.serial, self.replay.constants.get(storage))

    # Hooks

    def write(self, tensors: Sequence[Tensor]) -> None:
        is_kept = state.interceptors.find(Transaction) is not None
        for tensor in tensors:
            self._writes[tensor._storage.serial] = is_kept or self._writes.get(tensor._storage.serial, False)

    def ahead(self) -> Trace:
        return self.trace_ahead

    def launch(
        self, runtime: Runtime, launch: Enqueue, arguments: Sequence[Any], writes: Sequence[Any]
    ) -> bool:
        """No trace has taken it."""
        self.refuse(f"launches {launch.kernel.label} outside a plan")
        self.has_written |= any(each._storage.serial < self.first_serial for each in writes)
        with bypassing(self):
            kernel, groups, work = evaluated(launch)
            runtime.launch(kernel, groups, [_plain(each) for each in arguments], writes, work)
        return True

    def upload(self, tensor: Any, array: Any) -> bool:
        storage = tensor._storage
        if storage.serial < self.first_serial or storage.serial in self.registers or storage.version:
            self.refuse("overwrites a Tensor from the host")
            self.has_written = True
        self.replay.constants[storage] = zlib.crc32(np.asarray(array).tobytes())
        return False

    def read(self, tensor: Tensor) -> None:
        self.refuse("reads a Tensor's value on the host")

    def draw(self, stream: Stream) -> Stream:
        if type(cast(Any, stream.seed)) is Symbol:  # one of ours, which a checkpoint uses again
            return stream
        if stream != (self.first_stream.seed, self.first_stream.number + self.replay.draws):
            self.refuse("shares or sets the random stream")
            return stream
        self.replay.draws += 1
        return Stream(self._stream.seed, self._stream.number + (self.replay.draws - 1))

    def count(self, count: Tensor) -> Any:
        flush()
        count._storage.buffer  # noqa: B018
        if self.has_written:
            self.refuse("waits for a size after it has overwritten a Tensor")
        register = self.register_of(count._storage)
        offset = self.formulas.variable_of(count._offset - self.offset_of(register))
        with bypassing(self):
            self.counts.append(int(self.driver.runtime.download(_plain(count))))
        self.formulas.begin_stage()
        symbol, self.has_symbolic_sizes = self.formulas.given(self.counts[-1]), True
        self.replay.counts.append(Count(register, offset, symbol.variable, count.dtype))
        self.replay.stages.append([])
        self.last_readers.pop(register, None)
        return symbol

    # Called by the call's stand-ins and traces

    def uploaded(self, upload: Callable[..., Tensor], arguments: tuple[Any, ...]) -> Tensor:
        arrays = [each.array for each in arguments if type(each) is HostArray]
        settings = arguments[len(arrays) :]
        with bypassing(self):
            tensor = upload(*arrays, *evaluated(settings))
        self.uploads.append(tensor)
        places = tuple(map(list(map(id, self.inputs.arrays)).index, map(id, arrays)))
        register = self.new_register(tensor._storage)
        self.made[register] = weakref.ref(tensor._storage)
        self.replay.stages[-1].append(
            Upload(upload, picking(places), column(settings), state.layers, register)
        )
        self.facts.append(Fact(state.layers, (upload, places, settings)))
        return on_storage(tensor.driver, tensor._storage, 0, arguments[0].shape, tensor.dtype)

    def run_tape(self, trace: Trace, tape: Tape) -> None:
        storages = [slot.storage() for slot in tape.slots]
        written = [
            slot.serial for slot, own in zip(tape.slots, storages, strict=True) if own and own.trace is trace
        ]
        could_miss, is_symbolic = not self.has_written, self.has_symbolic_sizes
        with bypassing(self):
            plan = run_tape(trace, tape, self.formulas.values if is_symbolic else None)
        self.has_written |= any(serial < self.first_serial for serial in written)
        if plan is None or self.obstacle:
            return
        inputs = []
        for slot in plan.inputs:
            storage, serial = storages[slot], tape.slots[slot].serial
            if storage is None and (serial not in self.registers or self.registers[serial] not in self.made):
                self.refuse("drops a Tensor from before the call")
                return
            inputs.append(self.registers[serial] if storage is None else self.register_of(storage))
        kept, unkept = self._written_inputs([each for each in written if each in self.registers])
        shifts = [
            tape.slots[slot].base - self.offset_of(own) for slot, own in zip(plan.inputs, inputs, strict=True)
        ]
        self._note_facts(tape, dict(zip(plan.inputs, zip(inputs, shifts, strict=True), strict=True)))
        first = self.replay.registers
        for slot in plan.outputs:
            output = storages[slot]
            assert output is not None
            self.made[self.new_register(output)] = weakref.ref(output)
        places = picking(inputs), column(shifts), column(tape.values), slice(first, self.replay.registers)
        launches = Launches(
            plan, plan.labels_of(tape), *places, picking(kept), picking(unkept), [], is_symbolic, could_miss
        )
        self.last_readers |= dict.fromkeys(inputs, launches)
        self.replay.stages[-1].append(launches)
        self.replay.borrowers += [plan] * plan.has_borrowed_tiles

    def _written_inputs(self, serials: list[int]) -> tuple[list[int], list[int]]:
        """Those that a transaction would put back, and the others."""
        found: tuple[list[int], list[int]] = [], []
        for serial in serials:
            register = self.registers[serial]
            if register in self.replay.outside:
                self.refuse("overwrites a Tensor that belongs neither to its modules nor to its arguments")
            elif register not in self.made:
                found[not self._writes.get(serial)].append(register)
        return found

    def _note_facts(self, tape: Tape, inputs: dict[int, tuple[int, int]]) -> None:
        sources = {slot: (self.source_of(register), shift) for slot, (register, shift) in inputs.items()}

        def spelled_out(item: Any) -> Any:
            if hasattr(type(item), "slot"):
                return item, sources.get(item.slot)
            parts = getattr(item, "parts", None) if isinstance(item, tuple) else None
            return item if parts is None else tuple(tape.values[x] if type(x) is int else x for x in parts)

        for (primitive, reads, writes), (layers, _) in zip(tape.steps, tape.places, strict=True):
            self.facts.append(Fact(layers, (primitive, *map(spelled_out, reads + writes))))


def _plain(argument: Any) -> Any:
    if not isinstance(argument, Tensor):
        return value_of(argument)
    offset, shape = evaluated((argument._offset, argument.shape))
    return on_storage(argument.driver, argument._storage, offset, shape, argument.dtype)
