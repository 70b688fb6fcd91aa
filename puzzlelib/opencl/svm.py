"""A pool's blocks in shared virtual memory, where a buffer has an address that another runtime may know."""

import threading
import weakref
from collections import defaultdict
from contextlib import suppress
from typing import Any

import pyopencl as cl

from .forking import never_freed_in_child

_ALIGNMENT = 128  # the most that OpenCL promises to grant


class _Block(cl.Buffer):  # type: ignore[misc]
    address: int


class SvmBlocks:
    """Stands in for PyOpenCL's MemoryPool. Its SVMPool frees through the queue, which crashes PoCL 3.0."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.active_bytes = self.managed_bytes = 0
        self._queue, self._lock = queue, threading.RLock()
        self._free: defaultdict[int, list[Any]] = defaultdict(list)
        weakref.finalize(self, _free_all, queue, self._free).atexit = False

    def allocate(self, size: int) -> cl.Buffer:
        context, flags = self._queue.context, cl.mem_flags.READ_WRITE
        with self._lock:
            if self._free[size]:
                memory = self._free[size].pop()
            else:
                memory = cl.SVMAllocation(context, size, _ALIGNMENT, flags)
                self.managed_bytes += size
            self.active_bytes += size
        block = _Block(context, flags | cl.mem_flags.USE_HOST_PTR, hostbuf=memory.buf)
        block.address = memory.svm_ptr
        weakref.finalize(block, self._take_back, memory).atexit = False
        return never_freed_in_child(block)

    def free_held(self) -> None:
        with self._lock:
            self.managed_bytes -= _free_all(self._queue, self._free)

    def _take_back(self, memory: Any) -> None:
        with self._lock:
            self._free[memory.size].append(memory)
            self.active_bytes -= memory.size


def _free_all(queue: cl.CommandQueue, free: dict[int, list[Any]]) -> int:
    """Unlike a buffer, SVM is freed at once, under any kernel that still uses it."""
    held = [memory for size in list(free) for memory in free.pop(size)]
    queue.finish()
    return sum(memory.size for memory in held)


def has_svm(device: cl.Device) -> bool:
    with suppress(cl.Error, AttributeError):
        return bool(device.svm_capabilities & cl.device_svm_capabilities.COARSE_GRAIN_BUFFER)
    return False
