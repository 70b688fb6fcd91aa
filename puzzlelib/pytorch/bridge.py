"""A recorded call of our operations, as one node of PyTorch's autograd.

It serves layers whose backward pass needs more than tensors, such as a rulebook. No compiler sees into it.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import torch

from ..autograd.call import Call
from ..autograd.function import probe
from ..errors import GradientError
from ..kernels.pointwise.random import drawing_from, upcoming_stream
from ..opencl import Tensor
from ..opencl.recording import setting
from .library import hidden_from_dynamo
from .memory import allocate
from .registry import adapted

F = TypeVar("F", bound=Callable[..., Any])
Operations: TypeAlias = Callable[..., Sequence[Tensor]]

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


def graph_break(function: F) -> F:
    """As torch.compiler.disable, which would import the compiler."""
    vars(function)["_torchdynamo_disable"] = True
    return hidden_from_dynamo(function)


def needs_other_rules() -> bool:
    """Within torch.func or forward mode. We have only gradients, and a tangent would be silently lost."""
    return bool(torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0)


def is_transformed(tensors: Sequence[Any]) -> bool:
    """Whether something must see each operator: a tracer, torch.func, forward mode or a tensor's subclass."""
    return bool(
        torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY)
        or needs_other_rules()
        or any(x is not None and type(x).__torch_dispatch__ is not _PLAIN_DISPATCH for x in tensors)
    )


def recorded(function: Operations, *tensors: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
    """`function` takes and gives our Tensors. It may be called again, and must then do the same."""
    is_recording = torch.is_grad_enabled()
    wanted = [is_recording and x is not None and x.requires_grad for x in tensors]
    outputs: tuple[torch.Tensor, ...] = _Recorded.apply(function, wanted, *_resolved(tensors))
    return outputs


def _resolved(tensors: Sequence[Any]) -> list[Any]:
    """The dispatcher does this for a kernel."""
    return [x.resolve_neg() if x is not None and x.is_neg() else x for x in tensors]


def _run(function: Operations, wanted: Sequence[bool], tensors: Sequence[Any]) -> tuple[Any, Call]:
    def kernel(*given: Any) -> list[Tensor]:
        inputs = [probe(x) if is_wanted else x for x, is_wanted in zip(given, wanted, strict=True)]
        calls.append(Call((list(itertools.compress(inputs, wanted)),)))
        with setting(enabled=any(wanted), autocast=None):
            outputs = function(*inputs)
        calls[0].ends_in(outputs)
        return [each.detach() for each in outputs]

    calls: list[Call] = []
    return adapted(kernel)(*tensors), calls.pop()


class _Recorded(torch.autograd.Function):
    """The call rides on the storage of an empty saved tensor, so PyTorch frees it as it does activations:
    after the last backward pass, or at once within a checkpoint."""

    @staticmethod
    def forward(ctx: Any, function: Operations, wanted: Sequence[bool], *tensors: Any) -> Any:
        ctx.function, ctx.wanted, ctx.stream = function, wanted, upcoming_stream()
        outputs, call = _run(function, wanted, tensors)
        if any(wanted):
            carrier = allocate((0,), (1,), torch.uint8)
            carrier.untyped_storage().call = call
            ctx.save_for_backward(carrier, *tensors)
            ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    @hidden_from_dynamo
    def backward(ctx: Any, *dys: Any) -> Any:
        carrier, *tensors = ctx.saved_tensors
        if (call := getattr(carrier.untyped_storage(), "call", None)) is None:  # a hook kept only a copy
            with drawing_from(ctx.stream):
                _, call = _run(ctx.function, ctx.wanted, tensors)
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            del ctx.function
        gradients = adapted(lambda *given: call.backward(given, retain=True))(*_resolved(dys))
        if torch.is_grad_enabled():
            gradients = _Gradients.apply(gradients, *dys, *tensors)
        remaining = iter(gradients)
        return None, None, *(next(remaining) if is_wanted else None for is_wanted in ctx.wanted)


class _Gradients(torch.autograd.Function):
    """Ties them to all that they depend on. `once_differentiable` lets them pass for constants if dy is."""

    @staticmethod
    def forward(ctx: Any, gradients: Any, *sources: Any) -> Any:
        return gradients

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise GradientError(
            "recurrent and sparse layers on opencl have no second derivative. A recurrent one that is called "
            "within `torch.backends.cudnn.flags(enabled=False)` goes step by step, and then has one"
        )
