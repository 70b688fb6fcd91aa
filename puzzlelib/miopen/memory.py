"""How a Tensor's memory reaches MIOpen: as our own buffer, as a copy in HIP's memory, or over SVM.

Each way hands out addresses for the length of one call, whose ExitStack takes them back.
"""

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, Protocol

import numpy as np
import pyopencl as cl

from ..errors import OutOfMemoryError
from ..opencl import Driver, Tensor
from .api import HIP_DEVICE_TO_HOST, HIP_HOST_TO_DEVICE
from .library import Library


class Memory(Protocol):
    name: str

    def address(self, tensor: Tensor, is_read: bool, stack: ExitStack) -> int: ...
    def scratch(self, driver: Driver, size: int, stack: ExitStack) -> int: ...
    def before_call(self, driver: Driver) -> None: ...
    def after_call(self, results: Sequence[tuple[Tensor, int]]) -> None: ...


def _kept(buffer: Any, stack: ExitStack) -> Any:
    stack.callback(id, buffer)
    return buffer


def _copied(tensor: Tensor) -> Any:
    driver = tensor.driver
    source, copy = tensor._storage.buffer, driver.runtime.allocate(tensor.nbytes)
    cl.enqueue_copy(driver.queue, copy, source, src_offset=tensor._byte_offset, byte_count=tensor.nbytes)
    return copy


class SharedBuffers:
    """The OpenCL build works in our queue, so nothing is waited for. Results must start their buffer."""

    name = "shared buffers"

    def address(self, tensor: Tensor, is_read: bool, stack: ExitStack) -> int:
        buffer, offset = tensor._storage.buffer, tensor._byte_offset
        if offset:  # which a cl_mem cannot carry
            part = None
            if offset % (tensor.driver.device.mem_base_addr_align // 8) == 0:
                with suppress(cl.Error):  # a user's buffer may be a sub-buffer already
                    part = cl.Buffer.from_int_ptr(buffer.int_ptr).get_sub_region(offset, tensor.nbytes)
            buffer = _copied(tensor) if part is None else part
        return int(_kept(buffer, stack).int_ptr)

    def scratch(self, driver: Driver, size: int, stack: ExitStack) -> int:
        return int(_kept(driver.runtime.allocate(size), stack).int_ptr)

    def before_call(self, driver: Driver) -> None:
        pass

    def after_call(self, results: Sequence[tuple[Tensor, int]]) -> None:
        pass


class _Hip:
    def __init__(self, library: Library, stream: ctypes.c_void_p) -> None:
        self._library, self._stream = library, stream

    def before_call(self, driver: Driver) -> None:
        driver.queue.finish()

    def after_call(self, results: Sequence[tuple[Tensor, int]]) -> None:
        self._library.hip("StreamSynchronize", self._stream)


class HipCopies(_Hip):
    name = "copies through the host"

    def address(self, tensor: Tensor, is_read: bool, stack: ExitStack) -> int:
        pointer = self.scratch(tensor.driver, tensor.nbytes, stack)
        if is_read:
            host = tensor.get()
            self._library.hip("Memcpy", pointer, host.ctypes.data, host.nbytes, HIP_HOST_TO_DEVICE)
        return pointer

    def scratch(self, driver: Driver, size: int, stack: ExitStack) -> int:
        pointer = ctypes.c_void_p()
        try:
            self._library.hip("Malloc", ctypes.byref(pointer), size)
        except OutOfMemoryError:  # both runtimes draw on one device
            driver.runtime.release_unused()
            driver.queue.finish()
            self._library.hip("Malloc", ctypes.byref(pointer), size)
        stack.callback(self._library.hip, "Free", pointer)
        return int(pointer.value or 0)

    def after_call(self, results: Sequence[tuple[Tensor, int]]) -> None:
        super().after_call(results)
        for tensor, pointer in results:
            host = np.empty(tensor.shape, tensor.dtype)
            self._library.hip("Memcpy", host.ctypes.data, pointer, host.nbytes, HIP_DEVICE_TO_HOST)
            tensor.driver.runtime.upload(tensor, host)


class HipOverSvm(_Hip):
    """For a Driver whose pool is in shared virtual memory. Other buffers are copied within the device."""

    name = "shared virtual memory"
    _ALIGNMENT = 128  # of a block, on which vector loads may count

    def address(self, tensor: Tensor, is_read: bool, stack: ExitStack) -> int:
        buffer, offset = tensor._storage.buffer, tensor._byte_offset
        if offset % self._ALIGNMENT or not hasattr(buffer, "address"):
            buffer, offset = _copied(tensor), 0
        return int(_kept(buffer, stack).address + offset)

    def scratch(self, driver: Driver, size: int, stack: ExitStack) -> int:
        return int(_kept(driver.runtime.allocate(size), stack).address)
