"""What kernels found wrong with their data (include/fault.cl). Each thread has a record of its own."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl

from ..errors import ArgumentError, OutOfRangeError
from .recording import state
from .storage import Storage
from .stream import Stream

FAULTS = "faults"  # as a kernel's argument, it stands for the record of the thread that asked for the launch

_MESSAGES = {
    "BAD_LABEL": (OutOfRangeError, "label {} is out of range for {} classes"),
    "BAD_INDEX": (OutOfRangeError, "index {} is out of range for an axis of size {}"),
    "BAD_LENGTH": (OutOfRangeError, "length {} is out of range: there is room for {}"),
    "BAD_BINARY_LABEL": (OutOfRangeError, "labels are 1 or {1}, got {0}"),
    "BLANK_LABEL": (OutOfRangeError, "label {} is the blank, which a target cannot hold"),
    "BAD_WEIGHT": (ArgumentError, "weight {} of row {} is negative, infinite or NaN"),
    "TOO_FEW_WEIGHTS": (ArgumentError, "row {} of the weights needs at least {} above zero"),
    "NOT_POSITIVE_DEFINITE": (
        ArgumentError,
        "matrix {} is not positive definite: its leading minor of order {} is not",
    ),
}
FAULT_KINDS = "NO_FAULT", *_MESSAGES  # as kernels name and number them
FAULT = np.dtype([("kind", np.int32), ("value", np.int64), ("limit", np.int64)], align=True)


class PendingCheck:
    """The launches of one thread between two of its waits that may have found a fault."""

    def __init__(self, buffer: cl.Buffer) -> None:
        self.buffer, self.is_open = buffer, True


Checks: TypeAlias = tuple[PendingCheck, ...]


def joined(checks: Checks, others: Checks) -> Checks:
    return tuple(each for each in {*checks, *others} if each.is_open)


def pass_on(checks: Checks, results: Iterable[Storage | None]) -> None:
    """What is computed from an unchecked result is unchecked too, so whoever reads it gets the error."""
    for storage in results:
        if storage is not None and not storage.is_module_state:
            storage.pending_checks = checks


class Faults:
    """The records of one Driver."""

    def __init__(self, stream: Stream, lock: Any) -> None:
        self._stream, self._lock = stream, lock
        self._latest: dict[threading.Thread, PendingCheck] = {}

    def check_of(self, thread: threading.Thread) -> PendingCheck:
        """For a launch that comes next. The caller holds the lock."""
        latest = self._latest.get(thread)
        if latest is None:
            self._latest = {each: own for each, own in self._latest.items() if own.is_open or each.is_alive()}
            flags, context = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, self._stream.queue.context
            self._latest[thread] = PendingCheck(cl.Buffer(context, flags, hostbuf=np.zeros(1, FAULT)))
        elif not latest.is_open:
            self._latest[thread] = PendingCheck(latest.buffer)
        return self._latest[thread]

    def raise_own(self, read: Checks = (), and_orphans: bool = False) -> None:
        """Make this thread's check, those of what it has `read`, and perhaps those of ended threads."""
        for thread, check in list(self._latest.items()):
            is_own = thread is state.thread or check in read or (and_orphans and not thread.is_alive())
            if is_own and check.is_open:
                with self._lock:  # read and cleared in one go, so that only one thread raises it
                    reading = self._stream.start_read(np.zeros(1, FAULT), check.buffer, 0)
                    self._stream.fill(check.buffer, 0, 0, reading.array.nbytes)
                    check.is_open = False
                (report,) = reading.wait()
                if report["kind"]:
                    error, message = _MESSAGES[FAULT_KINDS[report["kind"]]]
                    fault = error(message.format(report["value"], report["limit"]))
                    vars(fault)["_is_fault"] = (
                        True  # and not an error in the arguments of the call that waits
                    )
                    raise fault
