"""The libraries that hold our entries in PyTorch's dispatcher."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy

F = TypeVar("F", bound=Callable[..., Any])


def hidden_from_dynamo(function: F) -> F:
    """Around a graph break, Dynamo would try to compile the Python that an operator runs.

    Unlike torch.compiler.disable, this costs a call nothing, and imports no compiler.
    """
    inner = function.func if isinstance(function, functools.partial) else function
    if code := getattr(inner, "__code__", None):
        set_code_exec_strategy(code, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))
    return function


class Library(torch.library.Library):
    def impl(self, op: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        super().impl(op, hidden_from_dynamo(function), *args, **kwargs)

    def fallback(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        super().fallback(hidden_from_dynamo(function), *args, **kwargs)
