"""Streams and Events. Every stream is the Driver's one queue, so none needs to wait for another."""

from typing import Any

import pyopencl as cl
import torch

from ..opencl import default_driver
from ..opencl.profiler import tick_of


class Event(torch._C.Event):
    _marker: Any = None
    _is_timed = False

    def __new__(cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> Any:
        if interprocess:
            raise NotImplementedError("processes cannot share an Event of an OpenCL device")
        event = super().__new__(cls, enable_timing=enable_timing, blocking=blocking)
        event._is_timed = enable_timing
        return event

    def record(self, stream: Any = None) -> None:
        queue = default_driver().runtime.stream
        self._marker = queue.timed_marker()
        queue.submit()

    def wait(self, stream: Any = None) -> None:
        pass

    def query(self) -> bool:
        done = cl.command_execution_status.COMPLETE
        return self._marker is None or bool(self._marker.command_execution_status <= done)

    def synchronize(self) -> None:
        if self._marker is not None:
            default_driver().runtime.stream.wait_for(self._marker)

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds. It waits for both."""
        for each in self, end_event:
            if not each._is_timed or each._marker is None:
                raise ValueError("Both events must be created with enable_timing=True, and be recorded")
            each.synchronize()
        return (
            float(end_event._marker.profile.end - self._marker.profile.end) * tick_of(default_driver()) * 1e3
        )


class Stream(torch._C.Stream):
    def __new__(cls, device: Any = None, priority: int = 0, **identity: Any) -> Any:
        return super().__new__(cls, **identity) if identity else super().__new__(cls, priority=priority)

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Any) -> None:
        pass

    def query(self) -> bool:
        """It waits, since the queue cannot be asked without adding to it."""
        self.synchronize()
        return True

    def synchronize(self) -> None:
        torch.get_device_module(self.device).synchronize()
