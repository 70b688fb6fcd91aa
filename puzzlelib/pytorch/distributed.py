"""torch.distributed over gloo: each collective runs on copies of its tensors on the host."""

import functools
import os
import warnings
from typing import Any

import torch
from torch import distributed

from .. import ranks
from .device import KEY, NAME
from .fallback import mapped, tensors_in
from .library import Library
from .replacing import around
from .transfers import copy_, download

c10d: Any = torch._C._distributed_c10d

# Each writes its first argument. These read it too.
_IN_PLACE = "allreduce_", "allreduce_coalesced_", "broadcast_", "reduce_", "barrier"
_WITH_OUTPUTS = (
    "allgather_", "_allgather_base_", "allgather_coalesced_", "allgather_into_tensor_coalesced_", "gather_",
    "scatter_", "reduce_scatter_", "_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_", "alltoall_",
    "alltoall_base_",
)  # fmt: skip


def _fetched(values: Any) -> Any:
    return mapped(lambda x: x if x.is_cpu else download(x).contiguous(), values)


def _blank(values: Any) -> Any:
    return mapped(lambda x: torch.empty(x.shape, dtype=x.dtype, device="cpu"), values)


def _deliver(outputs: Any, hosts: Any) -> None:
    for output, host in zip(tensors_in([outputs]), tensors_in([hosts]), strict=True):
        copy_(output.detach(), host)


def _collective(op: Any, stage: Any, outputs: Any, *args: Any) -> Any:
    """It ends before it returns, also with `async_op`. So gloo's threads never touch the device."""
    hosts = stage(outputs)
    result = op(hosts, *_fetched(args))
    has_tensors = isinstance(result, tuple)
    c10d.Work.unbox(result[1] if has_tensors else result).wait()
    _deliver(outputs, hosts)
    future = torch.futures.Future()
    future.set_result(list(tensors_in([outputs])))
    work = c10d._create_work_from_future(future).boxed()
    return (outputs, work) if has_tensors else work


def _send(tensors: Any, *args: Any) -> Any:
    return torch.ops.c10d.send(_fetched(tensors), *args)


def _receive(tensors: Any, *args: Any) -> Any:
    """This one cannot wait at once: both sides may ask for their message before they send one."""
    hosts = _blank(tensors)
    pending = [c10d.Work.unbox(torch.ops.c10d.recv_(hosts, *args))]

    def wait(timeout: Any) -> bool:
        if pending:
            pending.pop().wait(timeout)
            _deliver(tensors, hosts)
        return True

    return c10d.PythonCallbackWork(wait).boxed()


def _receive_from_any(*args: Any) -> None:
    raise NotImplementedError(f"to receive into a tensor on {NAME}, name the rank `src`")


_KERNELS: dict[str, Any] = {"send": _send, "recv_": _receive, "recv_any_source_": _receive_from_any}
for _name in _IN_PLACE + _WITH_OUTPUTS:
    _op = getattr(torch.ops.c10d, _name).default
    _KERNELS[_name] = functools.partial(_collective, _op, _fetched if _name in _IN_PLACE else _blank)

_C10D = Library("c10d", "IMPL")
with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # that these replace kernels, which would hand our addresses to gloo
    for _name, _kernel in _KERNELS.items():
        _C10D.impl(_name, _kernel, KEY)

if os.environ.get("LOCAL_RANK", "").isdecimal():
    ranks.other_local_rank = int(os.environ["LOCAL_RANK"])

distributed.Backend.default_device_backend_map[NAME] = "gloo"


@around(distributed.BackendConfig, "__init__")
def _configure(original: Any, config: Any, backend: Any) -> None:
    """gloo serves both the host and the device, whichever it was chosen for."""
    original(config, backend)
    chosen = config.device_backend_map
    if "gloo" in (chosen.get("cpu"), chosen.get(NAME)):
        chosen.setdefault("cpu", "gloo")
        chosen.setdefault(NAME, "gloo")
