"""Work that happens whole or not at all, whatever error or interrupt stops it.

Memory from before a transaction is copied before its first write, and copied back on a rollback. That would
cost too much for an optimizer's update, so the last launches may be held back instead, and queued as one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .dtypes import UINT8
from .programs import Kernel
from .recording import state
from .tensor import Storage, Tensor, on_storage, storage_serials
from .unwinding import restoring, uninterrupted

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
            self.held[0].driver._launch_together(self.held, self._queued)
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
