"""Work that is noted instead of launched, so that the compiler sees all of it before any of it runs.

While a thread traces, new Tensors get no memory and kernels become Steps. The Trace flushes when its block
ends, and before anything that needs real memory: a host read, an overwriting upload, or another thread's
use of what it mentions.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pyopencl as cl

from ..errors import DeviceError, OutOfMemoryError
from .dtypes import DType
from .faults import FAULTS
from .forking import never_freed_in_child
from .programs import Kernel
from .recording import Layer, setting, state
from .shapes import Shape
from .tensor import Storage, Tensor
from .transaction import note_writes
from .transfer import Transfer
from .unwinding import ensuring

if TYPE_CHECKING:
    from .driver import Driver

_make = tuple.__new__  # twice as fast as a NamedTuple's constructor, on the hottest path of a replay


class Ref(NamedTuple):
    """A Tensor or a view in a Step. It does not keep the memory alive."""

    slot: int
    offset: int  # in elements, from its Slot's base
    shape: Shape
    dtype: DType
    strides: tuple[int, ...] | None = None  # None is contiguous


class Late(NamedTuple):
    """Bytes that may differ at each run of a plan, such as a learning rate."""

    parts: tuple[int | bytes, ...]  # end to end; a number is an index into the Program's values


class Enqueue(NamedTuple):
    """The operation of a Step that is a launch as it stands. Its reads are the kernel's arguments."""

    kernel: Kernel
    groups: int
    work: int  # of one group, or 0: see watchdog.py


Item: TypeAlias = Ref | Late | bytes | str | None


class Step(NamedTuple):
    operation: Any  # hashable
    reads: tuple[Item, ...]
    writes: tuple[Ref | None, ...]


class Slot(NamedTuple):
    """A Storage that Steps mention."""

    storage: weakref.ref[Storage]
    memory: cl.MemoryObjectHolder | None  # None if it was made in the trace
    serial: int
    nbytes: int
    shared: bool
    base: int  # the offset of its first mention, so that a sliding view does not change the Steps


class Program(NamedTuple):
    """All that was noted since the last flush."""

    steps: list[Step]
    places: list[tuple[tuple[Layer, ...], bool]]  # for each Step, its layers and whether it is backward
    slots: list[Slot]
    values: list[bytes]
    undo: dict[Hashable, Callable[[], object]]  # what takes back the host's part, should the work never run
    early: dict[int, Callable[[Any], None]]  # by slot: what gets its memory, once its last write is queued


class Trace:
    """`run` must queue a Program's work, and give memory to each of its Storages that is still alive."""

    _most_steps: float = 4096  # of one plan; planning more at once takes long and gains nothing

    def __init__(self, driver: Driver, run: Callable[[Trace, Program], None], defers: bool = True) -> None:
        self.driver, self.run = driver, run
        self.defers = defers  # whether operations are noted whole, or as the launches that they make
        self.inference, self.thread = not state.enabled, state.thread
        self.program = Program([], [], [], [], {}, {})
        self._slots: dict[int, int] = {}  # by serial
        self._urgent = False
        self._running: Program | None = None

    def ref(self, tensor: Tensor) -> Ref:
        storage, slots = tensor._storage, self.program.slots
        index = self._slots.get(storage.serial)
        if index is None:
            self.driver._expect_own(tensor, "a kernel")
            if storage.trace is not None and storage.trace is not self:
                storage.trace.settle(storage)
            base = 0 if storage.memory is None else tensor._offset
            index = self._slots[storage.serial] = len(slots)
            fields = (
                weakref.ref(storage),
                storage.memory,
                storage.serial,
                storage.nbytes,
                storage.shared,
                base,
            )
            slots.append(_make(Slot, fields))
            self._urgent |= storage.shared
        return _make(Ref, (index, tensor._offset - slots[index].base, tensor.shape, tensor.dtype, None))

    def late(self, value: bytes) -> Late | bytes:
        values = self.program.values
        values.append(value)
        return _make(Late, ((len(values) - 1,),))

    def add(self, step: Step, written: Sequence[Tensor]) -> None:
        """The caller holds the Driver's lock, from before it made the Step's items."""
        if len(self.driver._traces) > 1 and self in self.driver._traces:
            self.driver._flush_readers(written, but=self)
        note_writes(written)
        for tensor in written:
            tensor._storage.trace = self
        self.program.places.append((state.layers, state.backward))
        self.program.steps.append(step)
        if self._urgent or len(self.program.steps) >= self._most_steps:
            self.flush()

    def add_launch(self, launch: Enqueue, arguments: Sequence[Any], writes: Sequence[Tensor]) -> bool:
        """Says whether it could. It cannot follow what a kernel does through a bare buffer."""
        items: list[Item] = []
        for argument in arguments:
            if isinstance(argument, Tensor):
                items.append(self.ref(argument))
            elif isinstance(argument, bytes | np.generic):
                value = argument.tobytes() if isinstance(argument, np.generic) else argument
                items.append(self.late(value))
            elif argument is None or argument is FAULTS or isinstance(argument, Late):
                items.append(argument)
            else:
                self.flush()
                return False
        self.add(Step(launch, tuple(items), tuple(map(self.ref, writes))), writes)
        return True

    def mentions(self, storage: Storage) -> bool:
        return storage.serial in self._slots

    def settle(self, storage: Storage) -> None:
        """Give `storage` memory, and queue the work that fills it."""
        with self.driver._lock:
            if self.mentions(storage):
                self.flush()
            elif storage.trace is self:
                try:
                    storage.memory = self.driver._allocate(storage.nbytes)
                except OutOfMemoryError:
                    self.flush()  # which frees what only its Steps hold
                    storage.memory = self.driver._allocate(storage.nbytes)
                storage.trace = None

    def flush(self) -> None:
        with self.driver._lock:
            try:
                self._running = self.program
                self._start_over()
                with untraced():
                    self.run(self, self._running)
                self._running.undo.clear()
            finally:
                self._release(self._running)

    def abandon(self) -> None:
        """Give up what has not been queued, also of a flush that was interrupted."""
        with self.driver._lock:
            self._release(self._running)
            self._release(self.program)
            self._start_over()

    def _start_over(self) -> None:
        self.program, self._slots, self._urgent = Program([], [], [], [], {}, {}), {}, False

    def _release(self, program: Program | None) -> None:
        if program is not None:
            for undo in program.undo.values():
                undo()
            for slot in program.slots:
                if (storage := slot.storage()) is not None and storage.trace is self:
                    storage.trace = LOST if storage.memory is None else None
            self._running = None


class _Lost:
    def settle(self, storage: Storage) -> None:
        raise DeviceError(
            "this Tensor was never computed, because the compiled call that made it failed or was "
            "interrupted: drop it, and compute it again"
        )


LOST = _Lost()


def tracing(driver: Driver, run: Callable[[Trace, Program], None]) -> AbstractContextManager[None]:
    """Note this thread's work on `driver`. Inside another such block, it becomes part of that one's."""
    if state.watcher or (state.trace is not None and state.trace.driver is driver):
        return nullcontext()
    return _Tracing(Trace(driver, run))


class _Tracing(ensuring):
    def __init__(self, trace: Trace) -> None:
        self._trace, self._outer, self._was_collecting = trace, state.trace, gc.isenabled()

    def __enter__(self) -> None:
        flush()
        super().__enter__()
        # A collection would free Tensors at moments of its own, and with that change the plan and its
        # rounding. It would also cost half as much as the tracing.
        if self._was_collecting:
            gc.disable()
        self._trace.driver._traces.add(self._trace)
        state.trace = self._trace

    def __exit__(self, kind: Any = None, *error: object) -> None:
        """An interrupt may have left a Step half noted, and no one wants to wait for its kernels."""
        try:
            state.trace = self._outer
            if kind is None or issubclass(kind, Exception):
                self._trace.flush()
        finally:
            super().__exit__()

    def cleanup(self) -> None:
        state.trace = self._outer
        self._trace.abandon()
        self._trace.driver._traces.discard(self._trace)
        if self._was_collecting:
            gc.enable()


def untraced() -> setting:
    """Launch the block's work at once. It can then wait for a result without cutting the trace in two."""
    return setting(trace=None)


def flush() -> None:
    """Queue what this thread has noted."""
    if state.trace is not None:
        state.trace.flush()


def read_early(tensor: Tensor) -> Callable[[], float]:
    """Copy one number to the host as soon as it is computed, though more work is planned along with it.

    The result waits for that copy alone.
    """
    driver, storage, trace = tensor.driver, tensor._storage, state.trace
    copies: list[Transfer] = []

    def start(memory: Any) -> None:
        copy = driver._start_read(np.empty(1, tensor.dtype), memory, tensor._byte_offset)
        copies.append(never_freed_in_child(copy))

    if trace is not None and storage.trace is trace and trace.mentions(storage):
        trace.program.early[trace._slots[storage.serial]] = start
    else:
        start(storage.buffer)

    def wait() -> float:
        if not copies:
            start(storage.buffer)
        return float(copies[-1].wait()[0])

    return wait


def if_work_fails(key: Hashable, undo: Callable[[], object]) -> None:
    """Call `undo` if what this thread has noted so far never runs. Of each key, the first counts."""
    if state.trace is not None:
        state.trace.program.undo.setdefault(key, undo)
