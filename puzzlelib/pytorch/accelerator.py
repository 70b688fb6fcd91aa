"""What PyTorch offers for any accelerator, and cannot get from one in Python: torch.accelerator's functions,
Generator, Event and Stream."""

from typing import Any

import torch

from . import device as opencl
from .device import DEVICE, expect_own, is_ours
from .events import Event, Stream
from .memory import THEIR_DTYPES, Declined, our_dtype
from .replacing import around, look_alike


def _capability(index: int) -> dict[str, Any]:
    def has_kernels(dtype: Any) -> bool:
        try:
            return our_dtype(dtype) is not None
        except Declined:
            return False

    return {"supported_dtypes": set(filter(has_kernels, THEIR_DTYPES.values()))}


_CALLS = {
    "synchronizeDevice": opencl.synchronize,
    "setDeviceIndex": opencl.set_device,
    "getStream": opencl.current_stream,
    "getDeviceCapability": _capability,
    "isAllocatorInitialized": opencl.is_initialized,
    "emptyCache": opencl.empty_cache,
    "emptyHostCache": lambda: None,
    "getDeviceStats": opencl.memory_stats,
    "getMemoryInfo": opencl.mem_get_info,
    "resetPeakStats": opencl.reset_peak_memory_stats,
    "resetAccumulatedStats": lambda index: None,
}
for _name, _function in _CALLS.items():
    setattr(torch._C, f"_accelerator_{_name}", _function)


@around(torch._C, "_accelerator_exchangeDevice")
def _exchange_device(original: Any, index: int) -> Any:
    expect_own(index)
    return original(index)


class Generator(torch._C.Generator):
    """It is the CPU's. Each random operator draws from it the seed of its stream on the device."""

    device = DEVICE

    def __reduce__(self) -> Any:
        make, _, state = super().__reduce__()
        return make, (DEVICE,), state

    def clone_state(self) -> Any:
        return Generator().set_state(self.get_state())


def _generator(device: Any = "cpu") -> Any:
    if not is_ours(device):
        return torch._C.Generator(device)
    expect_own(device)
    return Generator()


def _event(device: Any = None, **options: Any) -> Any:
    return Event(**options) if device is None or is_ours(device) else torch._C.Event(device, **options)


def _stream(*args: Any, **options: Any) -> Any:
    stream = torch._C.Stream(*args, **options)
    return Stream() if is_ours(stream.device) else stream


torch.Generator = look_alike(torch._C.Generator, _generator)
torch.Event = look_alike(torch._C.Event, _event)
torch.Stream = look_alike(torch._C.Stream, _stream)
