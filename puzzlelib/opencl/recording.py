"""Per-thread state that the layers above share: whether calls are recorded, and which layers are running."""

import copy
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ContextDecorator
from types import MappingProxyType
from typing import Any, Protocol, TypeVar

from ..errors import DTypeError
from .intercept import NONE, Interceptor, Interceptors

F = TypeVar("F", bound=Callable[..., Any])


class Layer(Protocol):
    def _describe(self, inner: "Layer") -> str:
        """The name of `inner`, which runs inside this layer or is this layer."""


# Those of all threads, for the threads that a `forward` starts.
RUNNING_STAND_INS: dict[Any, Any] = {}


class _State(threading.local):
    enabled: bool = True
    enabled_before: tuple[tuple["Block", bool], ...] = ()  # each open no_grad or enable_grad
    layers: tuple[Layer, ...] = ()  # outermost first
    backward: bool = False
    probing: bool = True  # whether a module's call is kept for `module.backward`
    interceptors: Interceptors = NONE
    loss_scale: Any = None  # in the backward pass of mixed precision, as a Tensor
    autocast: Any = None  # in mixed precision, the Caster of autograd/precision.py
    autocast_before: tuple[tuple["Block", Any], ...] = ()  # each open autocast
    narrow_gradients: bool = False  # whether a Parameter may keep the gradient of its 16-bit copy as it is
    stand_ins: Mapping[Any, Any] = MappingProxyType(RUNNING_STAND_INS)  # see autograd/stand_ins.py
    cleanups: tuple[Any, ...] = ()  # see unwinding.py

    def __init__(self) -> None:
        self.thread = threading.current_thread()


state = _State()


def describe(layers: tuple[Layer, ...]) -> str:
    return layers[0]._describe(layers[-1]) if layers else ""


class Block(ContextDecorator):
    """A `with` block for users, which is a decorator too."""

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function):
            name = type(self).__name__
            raise DTypeError(
                f"{name} cannot decorate a generator, which runs later: use `with {name}(...):` in it"
            )
        return super().__call__(function)


class _GradMode(Block):
    _enables: bool

    def __enter__(self) -> None:
        state.enabled_before = (*state.enabled_before, (self, state.enabled))
        state.enabled = self._enables

    def __exit__(self, *error: object) -> None:
        # A generator's block may have been closed for it, after an error: see unwinding.py.
        if any(block is self for block, _ in state.enabled_before):
            state.enabled, state.enabled_before = state.enabled_before[-1][1], state.enabled_before[:-1]


class no_grad(_GradMode):
    """Record nothing for a backward pass, inside a `with` block or a decorated function."""

    _enables = False


class enable_grad(_GradMode):
    """Record again within `no_grad`, for a `forward` that takes a gradient in evaluation too."""

    _enables = True


class setting(ContextDecorator):
    """Fields of this thread's state, for a block. A generator's `finally` could run at any later time."""

    def __init__(self, **fields: Any) -> None:
        self._fields = fields

    def __enter__(self) -> None:
        self._before = {name: getattr(state, name) for name in self._fields}
        vars(state).update(self._fields)

    def __exit__(self, *error: object) -> None:
        vars(state).update(self._before)

    def _recreate_cm(self) -> "setting":
        """As a decorator, it is one object for all calls and threads."""
        return copy.copy(self)


def without_probes() -> setting:
    """For a caller that wants no gradient of its inputs. Frozen first layers then keep no activations."""
    return setting(probing=False)


class intercepting(setting):
    """Install an Interceptor for this thread's calls in the block, in the place of any `instead_of`."""

    def __init__(self, inner: Interceptor | None, instead_of: Interceptor | type | None = None) -> None:
        self._inner, self._unwanted = inner, instead_of

    def __enter__(self) -> None:
        outer = state.interceptors.without(self._unwanted) if self._unwanted else state.interceptors
        self._fields = {"interceptors": outer.within(self._inner) if self._inner else outer}
        super().__enter__()


def bypassing(unwanted: Interceptor | type) -> intercepting:
    return intercepting(None, unwanted)


def intercepted(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The result of the interceptor that takes this call over, or NotImplemented."""
    for hook in state.interceptors.call:
        if (result := hook(function, args, kwargs)) is not NotImplemented:
            return result
    return NotImplemented


def flush() -> None:
    """Queue what this thread has held back."""
    for hook in state.interceptors.flush:
        hook()
