"""Registering and removing hooks, and the recorded calls through which backward hooks see gradients."""

import itertools
from collections.abc import Callable
from typing import Any

from ..autograd import Context, Function
from ..autograd.nested import map_tensors, tensors_in
from ..autograd.stand_ins import StandIns
from ..errors import GradientError
from ..opencl.tensor import Tensor

_keys = itertools.count()

Gradients = tuple[Tensor | None, ...]


class Handle:
    """Adds a hook to a table. `remove()`, or the end of a `with` block, takes it out again."""

    def __init__(self, hooks: dict[int, Any], hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, next(_keys)
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> "Handle":
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


class _Tap(Function):
    """Passes Tensors on unchanged, and their gradients through a callback."""

    @staticmethod
    def forward(
        ctx: Context, callback: Callable[[Gradients], Gradients], *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.callback = callback
        return tensors

    @staticmethod
    def backward(ctx: Context, *gradients: Tensor | None) -> Gradients:
        return None, *ctx.callback(gradients)


def tap(callback: Callable[[Gradients], Gradients], value: Any) -> Any:
    tensors = list(tensors_in(value))
    tapped = iter(_Tap.apply(callback, *tensors))
    return map_tensors(lambda _: next(tapped), value)


class BackwardTaps:
    """Runs hook(module, grad_input, grad_output) for one call, once both are known."""

    def __init__(self, module: object, hooks: list[Callable[..., Any]]) -> None:
        self._module, self._hooks = module, hooks
        self._grad_output: Gradients = ()
        self._unrecorded: Gradients | None = None  # grad_input, if no input will get a gradient

    def around(self, forward: Callable[[tuple[Any, ...]], Any], args: tuple[Any, ...]) -> Any:
        tensors = list(tensors_in(args))
        if not any(tensor.requires_grad for tensor in tensors):
            self._unrecorded = (None,) * len(tensors)
            return tap(self._remember, forward(args))
        tapped = _Tap.apply(self._run_hooks, *tensors)
        for tensor in tapped:
            if tensor._source:
                tensor._source[0].reaches_leaf = True  # the hook wants it, even if no Parameter does
        twins = iter(tapped)
        stand_ins = StandIns(lambda _: next(twins))
        with stand_ins:
            return tap(self._remember, forward(stand_ins.put_in(args)))

    def _remember(self, grad_output: Gradients) -> Gradients:
        self._grad_output = grad_output
        if self._unrecorded is not None:
            self._run_hooks(self._unrecorded)
        return grad_output

    def _run_hooks(self, grad_input: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, ()
        for hook in self._hooks:
            if (replaced := hook(self._module, grad_input, grad_output)) is not None:
                if not isinstance(replaced, tuple | list) or len(replaced) != len(grad_input):
                    raise GradientError(
                        f"a backward hook returns None or a tuple of {len(grad_input)} gradients"
                    )
                grad_input = tuple(replaced)
        return grad_input
