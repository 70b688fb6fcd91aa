"""Pinned memory, which PyTorch asks the accelerator for.

Uploads copy their source anyway, so ours is ordinary memory with a mark.
"""

import functools
from typing import Any

import torch

from .library import Library
from .registry import ATEN

aten = torch.ops.aten


def _marked(host: torch.Tensor) -> torch.Tensor:
    host.untyped_storage().counts_as_pinned = True
    return host


def _pin(host: torch.Tensor, device: Any = None) -> torch.Tensor:
    return _marked(host.clone())


def _is_pinned(host: torch.Tensor, device: Any = None) -> bool:
    return hasattr(host.untyped_storage(), "counts_as_pinned")


ATEN.impl("_pin_memory", _pin, "CPU")
ATEN.impl("is_pinned", _is_pinned, "CPU")

# `empty(pin_memory=True)` can be served only by taking every allocation through Python. So that happens under
# a key of the dispatcher that nothing else uses, and that is off outside `allocating_pinned`.
_KEY = "TESTING_ONLY_GenericMode"
_PARSED = torch._C._parse_dispatch_key(_KEY)
_OTHERS = Library("_", "IMPL")
_OTHERS.fallback(torch.library.fallthrough_kernel, _KEY)


def _empty(op: Any, *args: Any, pin_memory: Any = None, **options: Any) -> torch.Tensor:
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_PARSED)):
        tensor = op(*args, **options)
    return _marked(tensor) if pin_memory else tensor


for _op in aten.empty.memory_format, aten.empty_strided.default:
    ATEN.impl(_op, functools.partial(_empty, _op), _KEY)


def allocating_pinned() -> Any:
    return torch._C._IncludeDispatchKeyGuard(_PARSED)
