"""One call on the CPU and on the device, and all that can be seen of it."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch

DEVICE = "opencl"


class Call(NamedTuple):
    """Its arguments are on the CPU, and may hold modules."""

    function: Callable
    args: tuple
    kwargs: dict = {}  # noqa: RUF012
    backward: bool = True
    differentiated: Callable = lambda result: result  # the part of the result that has a defined gradient
    defined: Callable | None = None  # of the result and the arguments, where several results are right
    has_values: bool = True
    is_elementwise: bool = False


class Seen(NamedTuple):
    values: dict  # by a name for messages, on the CPU
    aliases: list  # for each result, the argument whose memory it shares
    is_random: bool
    choices: list  # the integer results, from which the gradient of a tie follows


def leaves(value):
    if isinstance(value, torch.nn.Module):
        return [*value.parameters(), *value.buffers()]
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for each in value for leaf in leaves(each)] if isinstance(value, list | tuple) else [value]


def tensors(value):
    return [each for each in leaves(value) if isinstance(each, torch.Tensor)]


def mapped(function, value):
    if isinstance(value, torch.nn.Module):
        return copy.deepcopy(value)._apply(function)
    if isinstance(value, dict):
        return {key: mapped(function, each) for key, each in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        items = [mapped(function, each) for each in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return function(value)


def memory_of(x):
    return x.detach().as_strided((x.untyped_storage().nbytes() // x.element_size(),), (1,), 0)


def _placed_as(x, memory):
    return memory.as_strided(x.shape, x.stride(), x.storage_offset())


def fetched(x):
    """With no kernel of the device between it and the comparison."""
    if not isinstance(x, torch.Tensor):
        return x
    if x.layout != torch.strided:
        return x.detach().to_dense()
    return x.detach().clone() if x.is_cpu else _placed_as(x, memory_of(x).cpu())


def moved(arguments, device, change=lambda x: x):
    """Copies with the same strides, offsets and shared memory. `change` converts floats and their dtypes."""
    memories = {}

    def move(x):
        if isinstance(x, torch.dtype):
            return change(torch.empty(0, dtype=x)).dtype if x.is_floating_point else x
        if isinstance(x, torch.device) or (isinstance(x, str) and x == "cpu"):
            return device
        if not isinstance(x, torch.Tensor) or x.is_meta or getattr(x, "stays", False):
            return x
        if x.layout != torch.strided:
            return x.detach().to(device).requires_grad_(x.requires_grad)
        key = x.untyped_storage()._cdata, x.dtype
        if key not in memories:
            memory = change(memory_of(x)) if x.is_floating_point() else memory_of(x)
            memories[key] = x, memory.to(device, copy=True)  # x keeps the key from being used again
        return _placed_as(x, memories[key][1]).detach().requires_grad_(x.requires_grad)

    return mapped(move, arguments)


def with_gaps(x):
    """Every other element of a memory, from its second on."""
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided or getattr(x, "stays", False):
        return x
    filler = float("nan") if x.is_floating_point() else 1
    return x.new_full((*x.shape, 2), filler)[..., 1].copy_(x.detach()).requires_grad_(x.requires_grad)


def transposed(x):
    """Its first axis is innermost."""
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided or x.ndim < 2:
        return x
    return x.detach().movedim(0, -1).contiguous().movedim(-1, 0).requires_grad_(x.requires_grad)


def observe(call, device, change=lambda x: x, seed=0):
    args, kwargs = moved((call.args, call.kwargs), device, change)
    given = [each for each in tensors((args, kwargs)) if each.layout == torch.strided]
    sizes = [each.untyped_storage().nbytes() for each in given]
    torch.default_generator.manual_seed(seed)
    torch.opencl.manual_seed(seed)
    state = torch.get_rng_state()
    with torch.set_grad_enabled(call.backward):
        result = call.function(*args, **kwargs)
    is_random = not torch.equal(state, torch.get_rng_state())

    results = [each for each in tensors(result) if each.layout == torch.strided]
    assert all(each.device.type == device for each in results), "a result is on another device"
    memories = [each.untyped_storage()._cdata for each in given]
    aliases = [
        memories.index(own) if (own := each.untyped_storage()._cdata) in memories and each.numel() else None
        for each in results
    ]
    on_host = mapped(fetched, result)
    choices = [each for each in tensors(on_host) if each.dtype == torch.int64]
    if call.defined:
        on_host = call.defined(on_host, *mapped(fetched, args), **kwargs)
    values = {f"result {index}": each for index, each in enumerate(leaves(on_host))}
    if call.backward:
        values |= _gradients(call.differentiated(result), given, change)
    for index, (each, size) in enumerate(zip(given, sizes, strict=True)):
        is_resized = each.untyped_storage().nbytes() != size
        values[f"argument {index}"] = fetched(each if is_resized else memory_of(each))
    if device == DEVICE:
        torch.opencl.synchronize()  # which raises what a kernel has found
    return Seen(values, aliases, is_random, choices)


def _gradients(result, given, change):
    outputs = [each for each in tensors(result) if each.requires_grad]
    inputs = {f"gradient {index}": each for index, each in enumerate(given) if each.requires_grad}
    if not outputs or not inputs:
        return {}
    generator = torch.Generator().manual_seed(1)
    upstream = [  # multiples of 1/64 below 2, which every float type holds
        change(torch.randint(-127, 128, y.shape, generator=generator) / 64).to(y.dtype).to(y.device)
        for y in outputs
    ]
    found = torch.autograd.grad(outputs, list(inputs.values()), upstream, allow_unused=True)
    return {
        name: torch.zeros(x.shape, dtype=x.dtype) if gradient is None else fetched(gradient)
        for (name, x), gradient in zip(inputs.items(), found, strict=True)
    }
