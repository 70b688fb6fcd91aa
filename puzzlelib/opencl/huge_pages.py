"""On a CPU device, gathers from a large buffer wait for the page tables, unless its pages are huge."""

import ctypes
import mmap
from contextlib import suppress

import numpy as np
import pyopencl as cl

SMALLEST = 4 << 20  # bytes; as in NumPy


def are_offered(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU) and hasattr(mmap, "MADV_HUGEPAGE")


def ask_for(buffer: cl.MemoryObjectHolder, queue: cl.CommandQueue) -> None:
    """For a buffer that has just been made. It is only advice. `queue` must be idle, as this waits for it."""
    with suppress(cl.Error):
        array, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, (buffer.size,), np.uint8)
        skipped = -array.ctypes.data % mmap.PAGESIZE
        start, size = ctypes.c_void_p(array.ctypes.data + skipped), ctypes.c_size_t(array.size - skipped)
        ctypes.CDLL(None).madvise(start, size, mmap.MADV_HUGEPAGE)
        array.base.release(queue).wait()
