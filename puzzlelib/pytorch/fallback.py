"""What runs an operator that has no kernel of ours: another form of it, its decomposition, or the CPU."""

import functools
import os
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table

from ..errors import ArgumentError, DeviceError
from ..kernels.pointwise.random import next_stream
from .device import DEVICE, KEY, NAME
from .library import Library
from .memory import Declined, allocate, our_dtype
from .schemas import functional_form, outputs_of, written_by
from .transfers import copy_, download

KERNELS: dict[Any, Callable[..., Any]] = {}  # by operator
_POLICIES = "warn", "allow", "error"
_counts: Counter[str] = Counter()


class _Thread(threading.local):
    decomposing: tuple[Any, ...] = ()


_thread = _Thread()


def fallbacks() -> dict[str, int]:
    """How often each operator has run on the CPU for want of a kernel."""
    return dict(_counts)


def substitute(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For an operator that is not in KERNELS."""
    functional = functional_form(op)
    if functional in KERNELS:
        return _written(op, KERNELS[functional], args, kwargs)
    if op not in decomposition_table and functional in decomposition_table:
        return _written(op, functools.partial(decomposed, functional), args, kwargs)
    return decomposed(op, *args, **kwargs)


def _written(op: Any, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """An operator that works in place or has `out`, from the `function` that gives new tensors."""
    names = outputs_of(op)
    outputs = [kwargs.pop(name) for name in names] if names else [args[0]]
    results = function(*args, **kwargs)
    for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
        if not torch.can_cast(result.dtype, output.dtype):
            raise RuntimeError(f"result type {result.dtype} can't be cast to the output type {output.dtype}")
        if result.shape != output.shape and not names:
            raise RuntimeError(f"output with shape {output.shape} doesn't match the shape {result.shape}")
        copy_(output.resize_(result.shape), result)
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


def decomposed(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """By PyTorch's decomposition into other operators. Some of those lead back to the operator."""
    family, outer = functional_form(op) or op, _thread.decomposing
    if op not in decomposition_table or family in outer or not _have_our_dtypes(args, kwargs):
        return on_cpu(op, args, kwargs)
    _thread.decomposing = (*outer, family)
    try:
        result = decomposition_table[op](*args, **kwargs)
    finally:
        _thread.decomposing = outer
    if op._schema.is_mutable:
        return result
    given = {each.untyped_storage()._cdata for each in tensors_in(args)}
    return mapped(lambda x: x.clone() if x.untyped_storage()._cdata in given else x, result)


def _have_our_dtypes(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        for each in tensors_in([*args, *kwargs.values()]):
            our_dtype(each.dtype)
    except Declined:
        return False
    return not any(isinstance(each, complex) for each in args)


def on_cpu(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], cause: Exception | None = None) -> Any:
    """It runs even where it is then refused, since an error in the arguments is the better message."""
    hosts: dict[int, torch.Tensor] = {}

    def fetched(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(fetched, value))
        if isinstance(value, torch.Tensor) and not value.is_cpu:
            if id(value) not in hosts:
                hosts[id(value)] = download(value).clone() if id(value) in written else download(value)
            return hosts[id(value)]
        return torch.device("cpu") if isinstance(value, torch.device) else value

    written = {id(each): each for each in tensors_in(written_by(op, args, kwargs)) if not each.is_cpu}
    on_host = {name: fetched(value) for name, value in kwargs.items()}
    with torch.random.fork_rng([], enabled=_is_random(op) and not kwargs.get("generator"), device_type=NAME):
        if _is_random(op) and not kwargs.get("generator"):
            torch.default_generator.manual_seed(hash(next_stream()) % 2**63)
        result = op(*map(fetched, args), **on_host)
    _note(op, cause)
    for key, tensor in written.items():
        copy_(tensor.resize_(hosts[key].shape), hosts[key])
    origins = {id(hosts[key]): tensor for key, tensor in written.items()}
    return mapped(lambda host: origins[id(host)] if id(host) in origins else _uploaded(host), result)


def _is_random(op: Any) -> bool:
    """Its numbers must follow from the device's random state, which checkpointing saves."""
    return torch.Tag.nondeterministic_seeded in op.tags


def _uploaded(host: torch.Tensor) -> torch.Tensor:
    if host.layout != torch.strided or host.is_quantized:
        raise NotImplementedError(f"{DEVICE} has no sparse or quantized tensors")
    return copy_(allocate(host.shape, torch.empty_like(host, device="meta").stride(), host.dtype), host)


def _note(op: Any, cause: Exception | None) -> None:
    policy, name = os.environ.get("PUZZLELIB_TORCH_FALLBACK") or "warn", str(op.overloadpacket)
    if policy not in _POLICIES:
        raise ArgumentError(f"PUZZLELIB_TORCH_FALLBACK is one of {', '.join(_POLICIES)}; got {policy!r}")
    lack = f"{name} has no {NAME} kernel" + (f" for these arguments ({cause})" if cause else "")
    if policy == "error":
        raise DeviceError(f"{lack}, and PUZZLELIB_TORCH_FALLBACK=error refuses to run it on the CPU")
    _counts[name] += 1
    if policy == "warn" and _counts[name] == 1:
        warnings.warn(f"{lack}, so it runs on the CPU, which is slow", stacklevel=1)


def tensors_in(values: Any) -> Iterator[torch.Tensor]:
    for each in values:
        if isinstance(each, torch.Tensor):
            yield each
        elif isinstance(each, list | tuple):
            yield from tensors_in(each)


def mapped(function: Callable[[torch.Tensor], Any], result: Any) -> Any:
    if isinstance(result, list | tuple):
        return (list if isinstance(result, list) else tuple)(mapped(function, each) for each in result)
    return function(result) if isinstance(result, torch.Tensor) else result


EVERY_OPERATOR = Library("_", "IMPL")
EVERY_OPERATOR.fallback(substitute, KEY)
