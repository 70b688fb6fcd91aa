"""MIOpen's handle for a Driver."""

import ctypes
import threading
import warnings
import weakref
from collections.abc import Hashable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import pyopencl as cl

from ..errors import DeviceError
from ..opencl import Driver, to_device
from ..opencl.trace import untraced
from .call import ONE, ZERO, Call
from .library import Library, load
from .memory import HipCopies, HipOverSvm, Memory, SharedBuffers


class Session:
    """It holds no Driver, and closes when its Driver is dropped."""

    def __init__(self, library: Library, driver: Driver) -> None:
        self.library, self.handle = library, ctypes.c_void_p()
        self.hip_device: int | None = None
        self.found: dict[Hashable, Any] = {}  # by convolution problem
        self.memory: Memory = SharedBuffers()
        stream = ctypes.c_void_p()
        with ExitStack() as stack:
            if library.build == "HIP":
                self.hip_device = _hip_device(library, driver)
                library.hip("SetDevice", self.hip_device)
                library.hip("StreamCreate", ctypes.byref(stream))
                stack.callback(library.hip, "StreamDestroy", stream)
                self.memory = HipCopies(library, stream)
            else:
                stream.value = driver.queue.int_ptr
                stack.callback(id, driver.queue)
            library.call("CreateWithStream", ctypes.byref(self.handle), stream)
            stack.callback(library.call, "Destroy", self.handle)
            if library.build == "HIP" and driver.runtime.wants_svm:
                self._try_svm(driver, HipOverSvm(library, stream))
            # At exit, the runtimes' own teardown may already have begun.
            weakref.finalize(self, stack.pop_all().close).atexit = False

    def __str__(self) -> str:
        return f"{self.library}, with {self.memory.name}"

    @property
    def identity(self) -> tuple[int, ...]:
        """What a tuned choice depends on. Tuning tables hold these numbers."""
        return 1 + [SharedBuffers, HipCopies, HipOverSvm].index(type(self.memory)), *self.library.version

    def _try_svm(self, driver: Driver, svm: Memory) -> None:
        copies, self.memory = self.memory, svm
        if not (driver.runtime.is_in_svm and self._sees_our_memory(driver)):
            self.memory = copies
            warnings.warn(
                "PUZZLELIB_MIOPEN_SVM is set, but HIP and OpenCL do not see the same memory on "
                f"{driver.name}. MIOpen works on copies",
                stacklevel=2,
            )

    def _sees_our_memory(self, driver: Driver) -> bool:
        """Twice in the same buffers, since either side may keep what it saw first in a cache."""
        random = np.random.default_rng(0)
        with untraced(), suppress(DeviceError):
            x, y = (to_device(np.zeros((64, 64, 1, 1), np.float32), driver=driver) for _ in range(2))
            for _ in range(2):
                shares = random.dirichlet(np.ones(64), 64).astype(np.float32).reshape(x.shape)
                driver.runtime.upload(x, np.log(shares))
                with Call(self, driver, "start-up test") as call:
                    call.run("SoftmaxForward", ONE, *call.reads(x), ZERO, *call.writes(y))
                if not np.allclose(y.get(), shares, rtol=1e-3, atol=0):
                    return False
            return True
        return False


def pci_address(device: cl.Device) -> tuple[int | None, int, int] | None:
    """The domain, where the driver tells it, the bus and the device."""
    with suppress(cl.Error, AttributeError):
        if "cl_khr_pci_bus_info" in device.extensions:
            place = device.pci_bus_info_khr
            return place.pci_domain, place.pci_bus, place.pci_device
    with suppress(cl.Error, AttributeError):
        if "cl_amd_device_attribute_query" in device.extensions:
            return None, device.topology_amd.bus & 0xFF, device.topology_amd.device & 0xFF
    return None


def _hip_device(library: Library, driver: Driver) -> int:
    """The two runtimes number their devices differently."""
    wanted, count, matches = pci_address(driver.device), ctypes.c_int(), []
    if wanted is None:
        raise DeviceError(f"{library} runs on AMD GPUs, and {driver.name} has no PCI address to match it by")
    library.hip("GetDeviceCount", ctypes.byref(count))
    for index in range(count.value):
        text = ctypes.create_string_buffer(32)
        library.hip("DeviceGetPCIBusId", text, len(text), index)
        domain, bus, device = (int(part, 16) for part in text.value.partition(b".")[0].split(b":"))
        if wanted in ((domain, bus, device), (None, bus, device)):
            matches.append(index)
    if len(matches) != 1:
        raise DeviceError(
            f"{len(matches)} of HIP's {count.value} devices have the PCI address of {driver.name}, "
            f"{wanted[1]:02x}:{wanted[2]:02x}. Check HIP_VISIBLE_DEVICES, and that ROCm supports the card"
        )
    return matches[0]


_sessions: weakref.WeakKeyDictionary[Driver, Session] = weakref.WeakKeyDictionary()
_opening = threading.RLock()


def session_of(driver: Driver) -> Session:
    session = _sessions.get(driver)
    if session is None:
        with driver.runtime.lock, _opening:
            session = _sessions[driver] = _sessions.get(driver) or Session(load(), driver)
            driver.runtime.has_outside_work = True
    return session


def calling(driver: Driver, label: str) -> Call:
    return Call(session_of(driver), driver, label)
