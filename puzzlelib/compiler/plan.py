"""Replay: launches whose kernel objects keep their arguments, so that a run sets only those that changed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from ..opencl import Driver
from ..opencl.faults import FAULTS, joined, pass_on
from ..opencl.programs import set_pointer, set_value
from ..opencl.recording import state
from ..opencl.runtime import Dynamic
from ..opencl.storage import Storage
from ..opencl.tensor import on_storage
from ..opencl.trace import Ref, Tape, Trace
from ..opencl.unwinding import uninterrupted
from .graph import Fate, Node, refs, size_of
from .lowering import Lowered
from .memory import Life, place
from .prepared import prepared

_CHUNK_BYTES = 1 << 30  # of the arena
_SMALLEST_HOST = 1 << 20  # a smaller buffer is not worth the arguments that would change with it


class _Buffer(NamedTuple):
    serial: int
    base: int
    memory: Any


class _Pointer(NamedTuple):
    """The two arguments of a Tensor."""

    buffer: int  # a slot, or after those a chunk of the arena
    offset: int
    from_base: bool


class Plan:
    def __init__(self, driver: Driver, lowered: Lowered, runs: int = 0) -> None:
        self.runs = runs
        self._lowered, self.has_preparations = lowered, bool(lowered.preparations)
        launches, fates = lowered.launches, lowered.slots.fates
        for launch in launches:  # before anything runs, and also for no groups: the next batch may have some
            driver.runtime.programs.kernel(launch.primitive.kernel)
        self._launches = [launch for launch in launches if launch.primitive.groups]
        self._outputs = [slot for slot, fate in enumerate(fates) if fate.fresh and fate.alive]
        self._reports_faults = any(item is FAULTS for launch in launches for item in launch.reads)

        lives = _lives(self._launches, lowered)
        planned = [slot for slot in lives if fates[slot].fresh and not fates[slot].alive]
        # What is handed out is free before its first write, and what was dropped after its last read.
        hosts = [s for s in lives if fates[s].fresh == fates[s].alive and fates[s].nbytes >= _SMALLEST_HOST]
        chunk = int(min(_CHUNK_BYTES, driver.runtime.largest_buffer))
        places, self._chunks = place([lives[s] for s in planned], [lives[s] for s in hosts], chunk)
        buffers = [*hosts, *range(len(fates), len(fates) + len(self._chunks))]
        self._places = {
            slot: (buffers[region], at) for slot, (region, at) in zip(planned, places, strict=True)
        }
        self._births: dict[int, list[int]] = defaultdict(list)  # by launch
        for slot in lives:
            if fates[slot].fresh:
                self._births[lives[slot].first].append(slot)

        self._last_writes = {
            ref.slot: index for index, each in enumerate(self._launches) for ref in refs(each.writes)
        }
        self._arguments = [list(self._arguments_of(launch)) for launch in self._launches]
        self._nbytes = [_bytes_moved(launch, fates) for launch in self._launches]
        self._kept: _Kept | None = None
        self._has_run = False

    def run(self, trace: Trace, tape: Tape, storages: Sequence[Storage | None]) -> None:
        """All memory is obtained first, so that running out of it changes nothing."""
        driver = trace.driver
        buffers = self._buffers(driver, tape, storages)
        faults = self._pass_on_checks(trace, storages)
        if self._kept is None and self._has_run:  # most plans that run twice run often
            self._kept = _Kept(driver, self._launches, self._arguments)
        if self._kept:
            self._kept.update(buffers, tape.values, faults)
        with uninterrupted():
            self._launch_all(trace, tape, buffers, faults)
            for slot in self._outputs:
                storage = storages[slot]
                assert storage is not None
                storage.memory = buffers[slot].memory
            tape.undo.clear()
            self.runs, self._has_run = self.runs + 1, True
            driver.runtime.flops += self._lowered.flops

    def retire(self, driver: Driver) -> None:
        """Leave its kernel objects to other plans."""
        kept, self._kept = self._kept, None
        if kept:
            for launch, built in zip(self._launches, kept.kernels, strict=True):
                driver.runtime.programs.take_back(launch.primitive.kernel, built)

    def _pass_on_checks(self, trace: Trace, storages: Sequence[Storage | None]) -> Any:
        """Any result may depend on any input. Returns the record for its faults, if it reports some."""
        checks = joined((), tuple(each for storage in storages if storage for each in storage.pending_checks))
        if self._reports_faults:
            checks += (trace.driver.runtime.faults.check_of(trace.thread),)
        if checks:
            pass_on(checks, [each for each in storages if each and each.trace is trace])
        return checks[-1].buffer if self._reports_faults else None

    def _launch_all(self, trace: Trace, tape: Tape, buffers: list[_Buffer], faults: Any) -> None:
        driver, here = trace.driver, (state.layers, state.backward)
        is_watched = bool(driver.runtime.queue_hooks)
        early = {self._last_writes.get(slot): slot for slot in tape.early}
        try:
            for index, launch in enumerate(self._launches):
                kernel, groups, work = launch.primitive
                if self._kept:
                    built = self._kept.kernels[index]
                else:
                    built = driver.runtime.programs.kernel(kernel)
                    _set_all(built, self._arguments[index], buffers, tape.values, faults)
                if driver.runtime.debug:
                    self._spoil(driver, index, buffers)
                    self._pass_on_checks(trace, ())  # the wait after each launch clears it
                if is_watched:
                    state.layers, state.backward = tape.places[launch.position]
                driver.runtime.enqueue(built, kernel, groups, work, self._nbytes[index])
                if index in early:
                    tape.early[early[index]](buffers[early[index]].memory)
        finally:
            state.layers, state.backward = here

    def _buffers(self, driver: Driver, tape: Tape, storages: Sequence[Storage | None]) -> list[Any]:
        lowered = self._lowered
        buffers: list[Any] = [_Buffer(slot.serial, slot.base, slot.memory) for slot in tape.slots]
        buffers += [None] * (len(lowered.slots.fates) - len(buffers))
        for slot, (storage, base) in lowered.slots.held.items():
            buffers[slot] = _Buffer(storage.serial, base, storage.memory)
        for function, reads, slots in lowered.preparations:
            results = prepared(function, *(_resolved(each, driver, tape) for each in reads))
            for slot, result in zip(slots, results, strict=True):
                buffers[slot] = _Buffer(result._storage.serial, result._offset, result._storage.buffer)
        for slot in self._outputs:
            buffers[slot] = _Buffer(
                buffers[slot].serial, 0, driver.runtime.allocate(lowered.slots.fates[slot].nbytes)
            )
        arena = driver.runtime.borrow_arena(self._chunks)
        return buffers + [_Buffer(chunk.serial, 0, chunk.memory) for chunk in arena[: len(self._chunks)]]

    def _arguments_of(self, launch: Node) -> Any:
        """Each with its index among the kernel's parameters."""
        index = 0
        for item in launch.reads:
            if not isinstance(item, Ref):
                yield index, item
            elif item.slot in self._places:
                buffer, start = self._places[item.slot]
                yield index, _Pointer(buffer, start // item.dtype.itemsize + item.offset, False)
            else:
                yield index, _Pointer(item.slot, item.offset, True)
            index += 2 if item is None or isinstance(item, Ref) else 1

    def _spoil(self, driver: Driver, launch: int, buffers: list[_Buffer]) -> None:
        """Fresh memory is NaN in debug mode, also when it has had another use in the plan."""
        for slot in self._births.get(launch, ()):
            buffer, start = self._places.get(slot, (slot, 0))
            if size := -(-self._lowered.slots.fates[slot].nbytes // 4) * 4:
                driver.runtime.stream.fill(buffers[buffer].memory, -1, start, size)


class _Kept:
    """A kernel object for each launch, and where each buffer and value is among their arguments."""

    def __init__(self, driver: Driver, launches: list[Node], arguments: list[Any]) -> None:
        self.kernels = [driver.runtime.programs.lend(launch.primitive.kernel) for launch in launches]
        self._pointers: dict[int, list[tuple[cl.Kernel, int, _Pointer]]] = defaultdict(list)
        self._values: dict[int, list[tuple[cl.Kernel, int, Dynamic]]] = defaultdict(list)
        self._reporters: list[tuple[cl.Kernel, int]] = []  # of faults, into the record of each run's thread
        self._bound: dict[int, tuple[int, int]] = {}  # the serial and the base of each buffer
        self._latest: Sequence[bytes] | None = None
        for kernel, own in zip(self.kernels, arguments, strict=True):
            for index, item in own:
                if isinstance(item, _Pointer):
                    self._pointers[item.buffer].append((kernel, index, item))
                elif isinstance(item, Dynamic):
                    for value in (part for part in item.parts if isinstance(part, int)):
                        self._values[value].append((kernel, index, item))
                elif item is FAULTS:
                    self._reporters.append((kernel, index))
                else:
                    _set_all(kernel, [(index, item)], [], [], None)

    def update(self, buffers: list[_Buffer], values: Sequence[bytes], faults: Any) -> None:
        for kernel, index in self._reporters:
            kernel.set_arg(index, faults)
        bound, latest = self._bound, self._latest
        self._bound, self._latest = {}, None  # in case this is interrupted
        for buffer, uses in self._pointers.items():
            serial, base, memory = buffers[buffer]
            if bound.get(buffer) != (serial, base):
                bound[buffer] = serial, base
                for kernel, index, (_, offset, from_base) in uses:
                    set_pointer(kernel, index, memory, offset + base * from_base)
        if latest != values:
            for value, users in self._values.items():
                if latest is None or latest[value] != values[value]:
                    for kernel, index, dynamic in users:
                        set_value(kernel, index, _bytes_of(dynamic, values))
        self._bound, self._latest = bound, values


def _set_all(
    built: cl.Kernel, arguments: Any, buffers: list[_Buffer], values: Sequence[bytes], faults: Any
) -> None:
    for index, item in arguments:
        if isinstance(item, _Pointer):
            _, base, memory = buffers[item.buffer]
            set_pointer(built, index, memory, item.offset + base * item.from_base)
        elif item is None:
            set_pointer(built, index, None, 0)
        elif item is FAULTS:
            built.set_arg(index, faults)
        else:
            set_value(built, index, _bytes_of(item, values) if isinstance(item, Dynamic) else item)


def _bytes_of(dynamic: Dynamic, values: Sequence[bytes]) -> bytes:
    return b"".join([values[part] if isinstance(part, int) else part for part in dynamic.parts])


def _resolved(item: Any, driver: Driver, tape: Tape) -> Any:
    if isinstance(item, Ref):
        slot = tape.slots[item.slot]
        storage = slot.storage()
        assert storage is not None
        return on_storage(driver, storage, slot.base + item.offset, item.shape, item.dtype)
    return _bytes_of(item, tape.values) if isinstance(item, Dynamic) else item


def _bytes_moved(launch: Node, fates: Sequence[Fate]) -> int:
    """As `Runtime.launch` counts them, except that a plan does not know the size of a buffer from outside."""
    used = refs((*launch.reads, *launch.writes))
    return sum(max(fates[ref.slot].nbytes, size_of(ref) * ref.dtype.itemsize) for ref in used)


def _lives(launches: list[Node], lowered: Lowered) -> dict[int, Life]:
    """By slot. What exists before the plan lives from its start, and what outlasts it up to its end."""
    lives: dict[int, Life] = {}
    for index, launch in enumerate(launches):
        for ref in refs(launch.reads):
            fate = lowered.slots.fates[ref.slot]
            first = lives[ref.slot].first if ref.slot in lives else index * fate.fresh
            lives[ref.slot] = Life(fate.nbytes, first, len(launches) if fate.alive else index)
    return lives
