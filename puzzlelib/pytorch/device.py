"""The device "opencl", and `torch.opencl`, which is to it what `torch.cuda` is to CUDA."""

import contextlib
import os
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from ..errors import DeviceError
from ..kernels.pointwise import random
from ..opencl import default_driver
from ..opencl import driver as drivers

NAME = "opencl"
KEY = "PrivateUse1"  # in PyTorch's dispatcher

_TYPE = torch._C._autograd.DeviceType.PrivateUse1
pending_errors: list[BaseException] = []  # see `_Guard`


class _Guard(torch._C._acc.DeviceGuard):
    def type_(self) -> Any:
        # Destructors in C++ call this while an exception of a backward pass is on its way. Python then fails
        # the next call, and an error in a destructor ends the process. So that one is taken, and kept.
        try:
            os.getpid()
        except SystemError as error:
            pending_errors.append(error.__cause__ or error)
        return _TYPE


def expect_own(device: Any) -> None:
    """PyTorch would take any index for 0."""
    index = device if isinstance(device, int | None) else torch.device(device).index
    if index and index > 0:
        raise DeviceError(
            f"there is no {NAME}:{index}: a process has one device, which PUZZLELIB_DEVICE chooses"
        )


module = types.ModuleType(f"torch.{NAME}")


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


@_offered
def synchronize(device: Any = None) -> None:
    default_driver().synchronize()


@_offered
def get_amp_supported_dtype() -> list[Any]:
    return [torch.float16, torch.bfloat16]


@_offered
def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


@_offered
def empty_cache() -> None:
    default_driver().pool.release()


@_offered
def memory_allocated(device: Any = None) -> int:
    return default_driver().pool.live


@_offered
def memory_reserved(device: Any = None) -> int:
    return default_driver().pool.held


@_offered
def max_memory_allocated(device: Any = None) -> int:
    return default_driver().pool.peak


@_offered
def reset_peak_memory_stats(device: Any = None) -> None:
    default_driver().pool.reset_peak()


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
    random.continue_from(random.Stream(*new_state.cpu().numpy().view(np.uint64).tolist()))


_setup_privateuseone_for_python_backend(NAME, backend_module=module, device_guard=_Guard())
DEVICE = torch.device(NAME, 0)
manual_seed(torch.initial_seed())  # which the program may have set before this import
