"""What a device in Python cannot register, and PyTorch would crash on, refuse or get wrong."""

import contextlib
from typing import Any

import torch
from torch.nn.parallel import comm

from ..errors import DeviceError
from .device import DEVICE, KEY, NAME, is_initialized
from .guard import shield_from_signals, taken_errors
from .library import Library, hidden_from_dynamo
from .pinning import allocating_pinned
from .registry import ATEN
from .replacing import around


def _keeps_parameters(a: torch.Tensor, b: torch.Tensor) -> bool:
    """If not, Module.to makes new Parameters, and tied weights come apart."""
    return all(x.layout == torch.strided and not (x.is_meta or x.is_quantized or x.is_nested) for x in (a, b))


ATEN.impl("_has_compatible_shallow_copy_type", _keeps_parameters, KEY)
ATEN.impl("_has_compatible_shallow_copy_type", torch.library.fallthrough_kernel, f"Autograd{KEY}")


@around(torch.autograd, "_engine_run_backward")
@hidden_from_dynamo
def _backward(run: Any, *args: Any, **kwargs: Any) -> Any:
    """In the caller's thread. With a second one alive, every transposed operand would be copied."""
    if not is_initialized():
        return run(*args, **kwargs)
    shield_from_signals()
    # DistributedDataParallel asks for pinned memory when it looks for unused parameters.
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    try:
        with (
            torch.autograd.set_multithreading_enabled(False),
            allocating_pinned() if is_distributed else contextlib.nullcontext(),
        ):
            return run(*args, **kwargs)
    except (SystemError, RuntimeError):
        if not taken_errors:
            raise
    raise taken_errors.pop()


@around(torch._tensor_str, "_tensor_str")
def _printed(original: Any, tensor: torch.Tensor, indent: int) -> Any:
    """On the device, choosing the format would build a dozen kernels and wait for each element."""
    return original(tensor.cpu() if tensor.device.type == NAME else tensor, indent)


def _refuse_layout(op: Any, /, *args: Any, **kwargs: Any) -> None:
    raise NotImplementedError(f"{NAME} has no sparse, nested or quantized tensors, and {op} needs one")


_OTHER_LAYOUTS = Library("_", "IMPL")
for _layout in "Sparse", "SparseCsr", "NestedTensor", "Quantized":
    _OTHER_LAYOUTS.fallback(_refuse_layout, f"{_layout}{KEY}")

# In inference, nn.Transformer's layers would otherwise take a path of nested tensors and fused C++ operators.
torch.utils.backend_registration._privateuse1_backend_name = "privateuseone"
ATEN.impl(
    "_nested_tensor_from_mask_left_aligned", lambda x, mask: False, KEY
)  # whether that path may be taken


@around(torch._TorchCompileInductorWrapper, "__call__")
def _inductor(original: Any, wrapper: Any, graph: Any, inputs: Any, **settings: Any) -> Any:
    """It would fail with a bare KeyError."""
    if any(isinstance(each, torch.Tensor) and each.device.type == NAME for each in inputs):
        raise DeviceError(f'Inductor has no code for {NAME}: give torch.compile backend="puzzlelib"')
    return original(wrapper, graph, inputs, **settings)


@around(comm, "scatter")
def _scatter(original: Any, tensor: torch.Tensor, devices: Any = None, *args: Any, **kwargs: Any) -> Any:
    """nn.DataParallel's, which exists for CUDA alone."""
    return (
        (tensor.to(DEVICE),)
        if devices == [0] and not tensor.is_cuda
        else original(tensor, devices, *args, **kwargs)
    )


@around(comm, "gather")
def _gather(original: Any, tensors: Any, dim: int = 0, destination: Any = None, **kwargs: Any) -> Any:
    if any(each.device.type != NAME for each in tensors) or kwargs:
        return original(tensors, dim, destination, **kwargs)
    return torch.cat(tensors, dim).to("cpu" if destination in (-1, "cpu") else DEVICE)
