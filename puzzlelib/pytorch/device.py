"""The device "opencl", and `torch.opencl`, which is to it what `torch.cuda` is to CUDA."""

import contextlib
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from ..errors import DeviceError, OutOfMemoryError
from ..kernels.pointwise import random
from ..opencl import default_driver
from ..opencl import driver as drivers
from ..opencl.pool import Pool
from .events import Event, Stream
from .guard import Guard, shield_from_signals

NAME = "opencl"
KEY = "PrivateUse1"  # in PyTorch's dispatcher


def is_ours(device: Any) -> bool:
    """A bare index is one of the accelerator's."""
    return device is not None and bool(torch.device(device).type == NAME)


def expect_own(device: Any) -> None:
    """PyTorch would take any index for 0."""
    index = device if isinstance(device, int | None) else torch.device(device).index
    if index and index > 0:
        raise DeviceError(
            f"there is no {NAME}:{index}: a process has one device, which PUZZLELIB_DEVICE chooses"
        )


class _OutOfMemoryError(OutOfMemoryError, torch.OutOfMemoryError):
    def __init__(self, message: str) -> None:
        lead = "OpenCL ran out of memory."  # accelerate and Lightning go by such words
        super().__init__(message if message.startswith(lead) else f"{lead} {message.partition(': ')[2]}")


Pool._error = _OutOfMemoryError

module: Any = types.ModuleType(f"torch.{NAME}")
module._initialized = True  # or else checkpointing would not keep the random state
module.Event, module.Stream, module.OutOfMemoryError = Event, Stream, torch.OutOfMemoryError


def _offered(function: Any) -> Any:
    setattr(module, function.__name__, function)
    return function


@_offered
def is_available() -> bool:
    return True


@_offered
def is_initialized() -> bool:
    return drivers._default is not None


@_offered
def _is_in_bad_fork() -> bool:
    return False  # seeding, which asks, touches no device


@_offered
def device_count() -> int:
    return 1


@_offered
def current_device() -> int:
    return 0


@_offered
def set_device(device: Any) -> None:
    expect_own(device)


@_offered
@contextlib.contextmanager
def device(device: Any) -> Iterator[None]:
    expect_own(device)
    yield


@_offered
def get_device_name(device: Any = None) -> str:
    return default_driver().name


class _Properties(NamedTuple):
    name: str
    total_memory: int
    multi_processor_count: int
    major: int = 0  # of CUDA's compute capability, which no test for one passes
    minor: int = 0


@_offered
def get_device_properties(device: Any = None) -> _Properties:
    target = default_driver().runtime.target
    return _Properties(get_device_name(), target.memory_bytes, target.compute_units)


@_offered
def synchronize(device: Any = None) -> None:
    if is_initialized():
        default_driver().synchronize()


@_offered
def current_stream(device: Any = None) -> Any:
    return Stream()


@_offered
def default_stream(device: Any = None) -> Any:
    return Stream()


@_offered
def set_stream(stream: Any) -> None:
    """All streams are the one queue."""


@_offered
def stream(stream: Any) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


@_offered
def is_current_stream_capturing() -> bool:
    return False


@_offered
def get_amp_supported_dtype() -> list[Any]:
    return [torch.float16, torch.bfloat16]


@_offered
def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


@_offered
def empty_cache() -> None:
    if is_initialized():
        default_driver().pool.release()


@_offered
def memory_allocated(device: Any = None) -> int:
    return default_driver().pool.live if is_initialized() else 0


@_offered
def memory_reserved(device: Any = None) -> int:
    return default_driver().pool.live + default_driver().pool.held if is_initialized() else 0


@_offered
def max_memory_allocated(device: Any = None) -> int:
    return default_driver().pool.peak if is_initialized() else 0


@_offered
def max_memory_reserved(device: Any = None) -> int:
    """The pool keeps no peak of its free blocks, so this is too low once it has returned some."""
    return int(max(max_memory_allocated(), memory_reserved()))


@_offered
def memory_stats(device: Any = None) -> dict[str, int]:
    return {
        "allocated_bytes.all.current": memory_allocated(),
        "allocated_bytes.all.peak": max_memory_allocated(),
        "reserved_bytes.all.current": memory_reserved(),
        "reserved_bytes.all.peak": max_memory_reserved(),
    }


@_offered
def reset_peak_memory_stats(device: Any = None) -> None:
    if is_initialized():
        default_driver().pool.reset_peak()


@_offered
def mem_get_info(device: Any = None) -> tuple[int, int]:
    """Free and total bytes. OpenCL does not tell what other processes hold."""
    total = get_device_properties().total_memory
    usable = int(min(default_driver().pool.limit or total, total))
    return max(0, usable - memory_reserved()), total


@_offered
def manual_seed(seed: int) -> None:
    random.manual_seed(int(seed))


@_offered
def manual_seed_all(seed: int) -> None:
    manual_seed(seed)


@_offered
def initial_seed() -> int:
    return random.upcoming_stream().seed


@_offered
def get_rng_state(device: Any = None) -> torch.Tensor:
    return torch.from_numpy(np.array(random.upcoming_stream(), np.uint64).view(np.uint8))


@_offered
def set_rng_state(new_state: torch.Tensor, device: Any = None) -> None:
    if new_state.dtype != torch.uint8 or new_state.shape != get_rng_state().shape:
        raise RuntimeError(f"this is no state that torch.{NAME}.get_rng_state gave")
    random.continue_from(random.Stream(*np.array(new_state.tolist(), np.uint8).view(np.uint64).tolist()))


@_offered
def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state()]


@_offered
def set_rng_state_all(new_states: Any) -> None:
    for index, state in enumerate(new_states):
        expect_own(index)
        set_rng_state(state)


_setup_privateuseone_for_python_backend(NAME, backend_module=module, device_guard=Guard())
drivers.OPENING_CHECKS.append(lambda driver: shield_from_signals())
DEVICE = torch.device(NAME, 0)
manual_seed(torch.initial_seed())  # which the program may have set before this import
