"""What the schemas of PyTorch's operators tell: their overloads, their forms, and what they write."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

# Batch norm writes these, though its schema calls them inputs.
_RUNNING = "running_mean", "running_var"


def overloads(name: str) -> list[Any]:
    """ "sum.default" is that one. "sum" is all that have no `out`, and that autograd does not see through."""
    packet, _, overload = name.partition(".")
    if overload:
        return [getattr(getattr(torch.ops.aten, packet), overload)]
    found = [op for op in _all_of(packet) if not outputs_of(op) and not is_composite(op)]
    assert found, f"aten has no {name}"
    return found


def _all_of(name: str) -> list[Any]:
    packet = getattr(torch.ops.aten, name, None)
    ops = [getattr(packet, each) for each in packet.overloads()] if packet else []
    return [op for op in ops if torch._C._dispatch_has_kernel(op.name())]  # the others are TorchScript's


def is_composite(op: Any) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd"))


@functools.cache
def outputs_of(op: Any) -> list[str]:
    return [each.name for each in op._schema.arguments if each.is_out]


def _inputs(op: Any) -> list[tuple[str, bool]]:
    return [(str(each.type), each.kwarg_only) for each in op._schema.arguments if not each.is_out]


@functools.cache
def functional_form(op: Any) -> Any:
    """Of `add_` or `add.out`, the `add` that gives a new tensor. None if there is none."""
    name = op.overloadpacket.__name__
    if op.namespace != "aten" or not (outputs_of(op) or (name.endswith("_") and op._schema.is_mutable)):
        return None
    for each in _all_of(name if outputs_of(op) else name[:-1]):
        gives_tensors = all(str(result.type) == "Tensor" for result in each._schema.returns)
        if gives_tensors and not each._schema.is_mutable and _inputs(each) == _inputs(op):
            return each
    return None


def other_forms(op: Any) -> list[Any]:
    name = op.overloadpacket.__name__
    forms = [*_all_of(name), *_all_of(f"{name}_")]
    return [each for each in forms if functional_form(each) is op and not is_composite(each)]


def written_by(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    arguments = op._schema.arguments
    given = dict(zip((each.name for each in arguments), args, strict=False), **kwargs)
    return [given.get(each.name) for each in arguments if each.is_write or each.name in _RUNNING]
