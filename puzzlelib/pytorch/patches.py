"""What a device in Python cannot register, and PyTorch would crash on, refuse or get wrong."""

from typing import Any

import torch

from .aten.tensors import resize_storage
from .device import KEY, NAME, expect_own, pending_errors
from .memory import new_storage
from .registry import ATEN


def _keeps_parameters(a: torch.Tensor, b: torch.Tensor) -> bool:
    """If not, Module.to makes new Parameters, and tied weights come apart."""
    return bool(a.layout == b.layout == torch.strided and not (a.is_meta or b.is_meta))


ATEN.impl("_has_compatible_shallow_copy_type", _keeps_parameters, KEY)
ATEN.impl("_has_compatible_shallow_copy_type", torch.library.fallthrough_kernel, f"Autograd{KEY}")


def _new_storage(cls: Any, *args: Any, **options: Any) -> Any:
    """PyTorch has no allocator for us. deepcopy and torch.load come here."""
    device = options.get("device")
    if device is None or torch.device(device).type != NAME:
        return torch._C.StorageBase.__new__(cls, *args, **options)
    expect_own(device)
    return new_storage(args[0] if args else 0)


def _resize_storage(storage: Any, size: int) -> Any:
    resize = resize_storage if storage.device.type == NAME else torch._C.StorageBase.resize_
    return resize(storage, size)


torch.UntypedStorage.__new__ = staticmethod(_new_storage)
torch.UntypedStorage.resize_ = _resize_storage

_run_backward = torch.autograd._engine_run_backward


def _backward(*args: Any, **kwargs: Any) -> Any:
    """In the caller's thread. With a second one alive, every transposed operand would be copied."""
    try:
        with torch.autograd.set_multithreading_enabled(False):
            return _run_backward(*args, **kwargs)
    except (SystemError, RuntimeError):
        if pending_errors:
            raise pending_errors.pop() from None
        raise


torch.autograd._engine_run_backward = _backward
