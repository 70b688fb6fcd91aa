"""Work that happens whole or not at all, whatever error or interrupt stops it.

Memory from before a transaction is copied before its first write, and copied back on a rollback. That would
cost too much for an optimizer's update, so the last launches may be held back instead, and queued as one.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pyopencl as cl

from .dtypes import UINT8
from .programs import Kernel
from .recording import state
from .tensor import Storage, Tensor, on_storage, storage_serials
from .unwinding import ensuring, restoring, uninterrupted

if TYPE_CHECKING:
    from .driver import Driver

R = TypeVar("R")


class Held(NamedTuple):
    driver: Driver
    kernel: Kernel
    groups: int
    arguments: Sequence[Any]
    writes: Sequence[Tensor]


class Transaction:
    """`copies` are those that have been made ahead, of what will probably be written."""

    def __init__(self, copies: dict[Storage, Tensor] | None = None) -> None:
        self.written: dict[Storage, Tensor] = {}  # of the older memory, each with its copy
        self.held: list[Held] | None = None
        self.may_hold = False  # whether nothing that follows will read what is launched
        self._copies = copies or {}
        self._first_serial = next(storage_serials)
        self._undo: dict[Hashable, Callable[[], object]] = {}
        self._queued: list[Any] = []  # the events of what was held

    def run(self, work: Callable[[], R]) -> R:
        """Inside another transaction, it becomes part of that one."""
        if state.transaction:
            return work()
        try:
            return self._run(work)
        except BaseException:
            if not self._queued:
                with uninterrupted():
                    self._roll_back()
            raise

    @restoring
    def _run(self, work: Callable[[], R]) -> R:
        state.transaction = self
        result = work()
        state.transaction = None
        if self.held:
            _launch_together(self.held, self._queued)
        return result

    def _keep(self, tensor: Tensor) -> None:
        storage, driver = tensor._storage, tensor.driver
        copy = self._copies.get(storage)
        if copy is None:
            spare = Storage(driver._allocate(storage.nbytes), storage.nbytes)
            copy = on_storage(driver, spare, 0, (storage.nbytes,), UINT8)
            driver._copy(spare.buffer, 0, storage.buffer, 0, storage.nbytes)
        self.written[storage] = copy

    def _roll_back(self) -> None:
        for undo in reversed(self._undo.values()):
            undo()
        for storage, copy in self.written.items():
            storage.version += 1
            copy.driver._copy(storage.buffer, 0, copy._storage.buffer, copy._byte_offset, storage.nbytes)


def _launch_together(launches: Sequence[Held], queued: list[Any]) -> None:
    """Queue all or none. One call into C does it and fills `queued`, so no interrupt can come between."""
    drivers = sorted({each.driver for each in launches}, key=id)
    locks: list[Any] = [driver._lock for driver in drivers]
    free = [lock for lock in locks if not lock._is_owned()]
    with ensuring(lambda: [lock.release() for lock in free if lock._is_owned()]):
        for lock in free:
            lock.acquire()
        objects, calls = [], []
        for driver, kernel, groups, arguments, writes in launches:
            objects.append(built := driver._programs.lend(kernel))
            nbytes = driver._prepare(built, kernel, arguments, writes)
            calls += driver._submissions.calls_for(built, kernel.group_size, groups, nbytes)
        try:
            queued.extend(map(operator.call, calls))
        except cl.Error as error:
            raise launches[0].driver._refusal(launches[0].kernel, error) from error
        for (driver, kernel, *_), built, event in zip(launches, objects, filter(None, queued), strict=True):
            driver._programs.take_back(kernel, built)
            for profile in driver._profiles:
                profile._add(kernel.label, event, event)
    for driver in drivers:
        driver.synchronize() if driver._debug else driver._submit()


def note_writes(tensors: Sequence[Tensor]) -> None:
    """To be called before they are written, or a trace notes that they will be."""
    transaction = state.transaction
    for tensor in tensors:
        storage = tensor._storage
        if transaction and storage.serial < transaction._first_serial and storage not in transaction.written:
            transaction._keep(tensor)
        storage.version += 1


def on_rollback(key: Hashable, undo: Callable[[], object]) -> None:
    """`undo` takes back the host's part of what comes next. Of each key, the first counts."""
    if state.transaction:
        state.transaction._undo.setdefault(key, undo)


def hold_the_rest() -> None:
    """From here on, launches wait for the end of the transaction, if its owner allows that."""
    if state.transaction and state.transaction.may_hold and not state.trace:
        state.transaction.held = []
