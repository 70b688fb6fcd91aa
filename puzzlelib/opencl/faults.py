"""What kernels found wrong with their data (include/fault.cl). Each thread has a record of its own."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from ..errors import ArgumentError, OutOfRangeError
from .recording import state
from .tensor import Storage, Tensor

if TYPE_CHECKING:
    from .driver import Driver

FAULTS = "faults"  # as a kernel's argument, it stands for the record of the thread that asked for the launch

_MESSAGES = (
    (OutOfRangeError, "label {} is out of range for {} classes"),
    (OutOfRangeError, "index {} is out of range for an axis of size {}"),
    (OutOfRangeError, "length {} is out of range: there is room for {}"),
    (OutOfRangeError, "labels are 1 or {1}, got {0}"),
    (OutOfRangeError, "label {} is the blank, which a target cannot hold"),
    (ArgumentError, "matrix {} is not positive definite: its leading minor of order {} is not"),
)


class _Record:
    def __init__(self, context: cl.Context) -> None:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.buffer = cl.Buffer(context, flags, hostbuf=np.zeros(3, np.int64))
        self.first_suspect: float = math.inf  # the serial of the oldest memory that a fault may have reached
        self.heirs: set[threading.Thread] = set()  # which have used such memory


class Faults:
    """The records of one Driver. Callers of `buffer_for` hold its lock."""

    def __init__(self) -> None:
        self._records: dict[threading.Thread, _Record] = {}
        self._unread: dict[threading.Thread, _Record] = {}

    def buffer_for(self, thread: threading.Thread, context: cl.Context, first_written: int) -> cl.Buffer:
        """For a launch that comes next, whose oldest result has the serial `first_written`."""
        record = self._records.get(thread)
        if record is None:
            self._records = {each: own for each, own in self._records.items() if each.is_alive()}
            record = self._records[thread] = _Record(context)
        record.first_suspect = min(record.first_suspect, first_written)
        self._unread[thread] = record
        return record.buffer

    def inherit(self, storage: Storage) -> None:
        """This thread uses another's result. If that one has not waited since, this one may be the first."""
        record = self._unread.get(storage.maker)
        if record and storage.serial >= record.first_suspect:
            record.heirs.add(state.thread)

    def raise_own(self, driver: Driver, and_orphans: bool = False) -> None:
        """Wait for the records that concern this thread, and with `and_orphans` those of ended threads."""
        own = state.thread
        for thread, record in list(self._unread.items()):
            if thread is own or own in record.heirs or (and_orphans and not thread.is_alive()):
                with driver._lock:  # read and cleared in one go, so that only one thread raises it
                    reading = driver._start_read(np.zeros(3, np.int64), record.buffer, 0)
                    cl.enqueue_fill_buffer(driver.queue, record.buffer, np.int32(0), 0, reading.array.nbytes)
                    record.first_suspect, record.heirs = math.inf, set()
                    self._unread.pop(thread, None)
                report = reading.wait()
                if report[0]:
                    error, message = _MESSAGES[report.view(np.int32)[0] - 1]
                    raise error(message.format(*report[1:]))


def oldest_of(tensors: Sequence[Tensor]) -> int:
    return min(tensor._storage.serial for tensor in tensors)
