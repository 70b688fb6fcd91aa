"""What happens around a module's `forward`: hooks, and keeping the call for `backward`."""

from __future__ import annotations

import inspect
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ..autograd.call import Call
from ..autograd.function import edge_of, mark, name_layer, probe, reaches_leaf
from ..autograd.nested import map_tensors, tensors_in
from ..autograd.stand_ins import StandIns
from ..errors import DTypeError, GradientError, PuzzleError
from ..opencl import Tensor, recording
from ..opencl.unwinding import restoring
from .hooks import BackwardTaps, Handle

_TENSORS = frozenset((Tensor,))


class Calls:
    """The base of Module."""

    forward: Callable[..., Any]
    _pre_hooks: dict[int, Callable[..., Any]]
    _forward_hooks: dict[int, Callable[..., Any]]
    _backward_hooks: dict[int, Callable[..., Any]]
    _latest: _Latest | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        state = recording.state
        outer = state.layers
        if self._latest and not state.backward:  # in which a checkpoint calls it again
            self._latest.call = None
        if not outer:
            return self._call_outermost(args, kwargs)
        try:
            state.layers = (*outer, _Running(self))
            if self._pre_hooks or self._backward_hooks or (forward := getattr(self, "forward", None)) is None:
                return self._run_with_hooks(args, kwargs)
            output = forward(*args, **kwargs)
            return self._after_hooks(args, output) if self._forward_hooks else output
        except PuzzleError as error:
            name_layer(error)
            raise
        finally:
            state.layers = outer

    @restoring
    def _call_outermost(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        state = recording.state
        state.layers, probing = (_Running(self),), state.enabled and state.probing
        twin_of = probe if probing else mark
        try:
            if kwargs or not _TENSORS.issuperset(map(type, args)):
                stand_ins = StandIns(twin_of, each_place_counts=probing)
                with stand_ins:
                    args, values = stand_ins.put_in((args, tuple(kwargs.values())))
                    output = self._run_and_keep(args, dict(zip(kwargs, values, strict=True)), probing)
            else:
                output = self._run_and_keep(tuple(map(twin_of, args)), kwargs, probing)
        except PuzzleError as error:
            name_layer(error)
            raise
        state.layers = ()
        return released(output) if type(output) is Tensor else map_tensors(released, output, in_place=True)

    def _run_and_keep(self, args: tuple[Any, ...], kwargs: dict[str, Any], probing: bool) -> Any:
        if not probing or recording.state.backward:
            return self._run_with_hooks(args, kwargs)
        call = Call(args + _in_declared_order(self, kwargs) if kwargs else args)
        output = self._run_with_hooks(args, kwargs)
        call.ends_in(output)
        (self._latest or vars(self).setdefault("_latest", _Latest())).call = call
        return output

    def _run_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not hasattr(self, "forward"):
            raise DTypeError("this module has no forward method")
        for hook in list(self._pre_hooks.values()) if self._pre_hooks else ():
            if (replaced := hook(self, args)) is not None:
                args = replaced if isinstance(replaced, tuple) else (replaced,)
        if self._backward_hooks and recording.state.enabled:
            taps = BackwardTaps(self, list(self._backward_hooks.values()))
            return taps.around(
                lambda tapped: self._after_hooks(tapped, self.forward(*tapped, **kwargs)), args
            )
        output = self.forward(*args, **kwargs)
        return self._after_hooks(args, output) if self._forward_hooks else output

    def _after_hooks(self, args: tuple[Any, ...], output: Any) -> Any:
        for hook in list(self._forward_hooks.values()):
            if (replaced := hook(self, args, output)) is not None:
                output = replaced
        return output

    def backward(self, gradient: Any = None, *, retain: bool = False) -> Any:
        """Go back through this thread's latest call, add into each `grad`, and return the input's gradient.

        `gradient` mirrors the output, with None where a part is unused. Several inputs give a tuple, with
        None for those that are not float Tensors.
        """
        call = self._latest and self._latest.call
        if call is None:
            raise GradientError(
                f"{type(self).__name__} has no call to go back through: this thread did not call it, or its "
                "latest call was under no_grad() or inside another module"
            )
        return call.backward(gradient, retain)

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args)` before each call. What it returns replaces the arguments."""
        return Handle(self._pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args, output)` after each call. What it returns replaces the output."""
        return Handle(self._forward_hooks, hook)

    def register_full_backward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, grad_input, grad_output)` for each call that backward goes through.

        Both are tuples with an entry for each Tensor. What it returns replaces `grad_input`.
        """
        return Handle(self._backward_hooks, hook)


class _Latest(threading.local):
    call: Call | None = None

    def __reduce__(self) -> Any:
        return _Latest, ()


class _Running:
    """Names a module in records. A module owns its latest record, so a strong reference would be a cycle."""

    __slots__ = ("_kind", "_module")

    def __init__(self, module: Any) -> None:
        self._module, self._kind = weakref.ref(module), type(module).__name__

    def _describe(self, inner: Any) -> str:
        net, layer = self._module(), inner._module()
        path = (
            "" if net is None else next((path for path, module in net._walk_modules() if module is layer), "")
        )
        return f"{inner._kind} {path!r}" if path else str(inner._kind)


def released(tensor: Tensor) -> Tensor:
    """Without a record that leads only to probes. Keeping the Tensor would keep that call's memory."""
    if (tensor._source or tensor._would_record) and not reaches_leaf(edge_of(tensor)):
        return tensor.detach()
    return tensor


def _in_declared_order(module: Calls, kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The keyword arguments that hold Tensors."""
    declared = inspect.signature(module.forward).parameters if hasattr(module, "forward") else {}
    ordered = {name: kwargs[name] for name in declared if name in kwargs} | kwargs
    return tuple(value for value in ordered.values() if list(tensors_in(value)))
