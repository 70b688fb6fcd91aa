"""Hiding our Python from torch.compile, which would otherwise trace kernels that run after a graph break."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch

F = TypeVar("F", bound=Callable[..., Any])

_FRAMES = torch._C._dynamo.eval_frame
_WITH_ALL_THAT_IT_CALLS = _FRAMES._FrameExecStrategy(_FRAMES._FrameAction.SKIP, _FRAMES._FrameAction.SKIP)


def untraced(function: F) -> F:
    """As torch.compiler.disable, but it neither imports the compiler nor makes a call slower."""
    inner: Any = function.func if isinstance(function, functools.partial) else function
    if hasattr(inner, "__code__") and inner.__module__.startswith(f"{__package__}."):
        _FRAMES.set_code_exec_strategy(inner.__code__, _WITH_ALL_THAT_IT_CALLS)
        inner._torchdynamo_disable = True
    return function


class Library(torch.library.Library):
    """Its kernels are untraced."""

    def impl(self, op: Any, kernel: Callable[..., Any], *args: Any, **options: Any) -> None:
        super().impl(op, untraced(kernel), *args, **options)

    def fallback(self, kernel: Callable[..., Any], *args: Any, **options: Any) -> None:
        super().fallback(untraced(kernel), *args, **options)
