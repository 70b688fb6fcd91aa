"""`compile`: a net whose calls are traced, or replayed."""

import functools
from typing import Any, TypeVar

from ..autograd.nested import tensors_in
from ..autograd.precision import with_own_copies
from ..errors import DTypeError
from ..modules import Module
from ..modules.summary import driver_of
from ..opencl.recording import state
from ..opencl.unwinding import restoring
from .replayer import Replayer, checked_replay

M = TypeVar("M", bound=Module)


def compile(net: M, *, replay: bool | None = None) -> M:
    """The same net, with fused kernels and planned memory, forward and backward.

    It shares everything with `net`: parameters, attributes, hooks and mode. Shapes and control flow may
    change freely. Results equal those of `net` within rounding.

    Under `no_grad`, a net of our layers replays its launches without running their Python. A `forward` of
    your own runs at each call, unless `replay` is True: you then promise that it depends only on its
    arguments and its modules' attributes. With False, nothing is replayed.
    """
    if not isinstance(net, Module):
        raise DTypeError(f"compile takes a Module, got {net!r}")
    kind: Any = type(net)
    if issubclass(kind, _Compiled):
        if checked_replay(replay) in (None, kind._replay):
            return net
        kind = kind._plain_kind
    twin: M = object.__new__(_compiled_kind(kind, checked_replay(replay)))
    object.__setattr__(twin, "__dict__", vars(net))
    return twin


class _Compiled:
    @restoring
    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        first = next(tensors_in((args, kwargs)), None)
        try:
            replayer = self._replayer
        except AttributeError:
            object.__setattr__(self, "_replayer", replayer := Replayer(self._replay))
        modules = None if state.enabled or state.layers else replayer.state_of([self])

        def call(kwargs: dict[str, Any], *args: Any) -> Any:
            with with_own_copies():  # so that a plan neither leaves nor finds copies of weights
                return super(_Compiled, self).__call__(*args, **kwargs)  # type: ignore[misc]

        return replayer.call(
            modules, driver_of(self) if first is None else first.driver, call, [kwargs, *args]
        )


@functools.cache
def _compiled_kind(kind: type, replay: bool | None) -> Any:
    """Under the same name, which errors and profiles show. Twins share their attributes, but no slot."""
    own = {"__module__": kind.__module__, "__slots__": ("_replayer",), "_replay": replay, "_plain_kind": kind}
    return type(kind)(kind.__name__, (_Compiled, kind), own)
