"""`compile`: a net whose calls are traced."""

import functools
from typing import Any, TypeVar

from ..autograd.nested import tensors_in
from ..errors import DTypeError
from ..modules import Module
from ..modules.summary import driver_of
from ..opencl.unwinding import restoring
from .lazy import lazily

M = TypeVar("M", bound=Module)


def compile(net: M) -> M:
    """The same net, with fused kernels, planned memory and replayed launches, forward and backward.

    It shares everything with `net`: parameters, attributes, hooks and mode. Its `forward` still runs at each
    call, so shapes and control flow may change freely. Results equal those of `net` within rounding.
    """
    if not isinstance(net, Module):
        raise DTypeError(f"compile takes a Module, got {net!r}")
    kind: Any = type(net)
    if issubclass(kind, _Compiled):
        return net
    twin: M = object.__new__(_compiled_kind(kind))
    object.__setattr__(twin, "__dict__", vars(net))
    return twin


class _Compiled:
    @restoring
    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        first = next(tensors_in((args, kwargs)), None)
        with lazily(driver_of(self) if first is None else first.driver):
            return super().__call__(*args, **kwargs)  # type: ignore[misc]


@functools.cache
def _compiled_kind(kind: type) -> Any:
    """Under the same name, which errors and profiles show."""
    return type(kind)(kind.__name__, (_Compiled, kind), {"__module__": kind.__module__})
