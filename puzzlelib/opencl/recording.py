"""Per-thread state that the layers above share: whether calls are recorded, and which layers are running."""

import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ContextDecorator, contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ..errors import DTypeError

if TYPE_CHECKING:
    from .trace import Trace

F = TypeVar("F", bound=Callable[..., Any])


class Layer(Protocol):
    def _describe(self, inner: "Layer") -> str:
        """The name of `inner`, which runs inside this layer or is this layer."""


class Watcher(Protocol):
    """Sees what a thread does with Tensors, as the export to ONNX must."""

    def call(self, operation: Any, run: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Return `run(*args)`, which is a Function's `apply` or a Tensor operation without a gradient."""

    def launched(self, arguments: Sequence[Any], writes: Sequence[Any]) -> None: ...
    def read(self, tensor: Any) -> None: ...


class _State(threading.local):
    enabled: bool = True
    enabled_before: tuple[bool, ...] = ()  # each open no_grad
    layers: tuple[Layer, ...] = ()  # outermost first
    backward: bool = False
    probing: bool = True  # whether a module's call is kept for `module.backward`
    trace: "Trace | None" = None
    watcher: Watcher | None = None
    loss_scale: Any = None  # in the backward pass of mixed precision, as a Tensor
    halves: dict[Any, Any] | None = None  # in mixed precision, the copies of Parameters so far


state = _State()


def describe(layers: tuple[Layer, ...]) -> str:
    return layers[0]._describe(layers[-1]) if layers else ""


class no_grad(ContextDecorator):
    """Record nothing for a backward pass, inside a `with` block or a decorated function."""

    def __enter__(self) -> None:
        state.enabled_before = (*state.enabled_before, state.enabled)
        state.enabled = False

    def __exit__(self, *error: object) -> None:
        state.enabled, state.enabled_before = state.enabled_before[-1], state.enabled_before[:-1]

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function):
            raise DTypeError(
                "no_grad cannot decorate a generator, which runs later: use `with no_grad():` in it"
            )
        return super().__call__(function)


@contextmanager
def without_probes() -> Iterator[None]:
    """For a caller that wants no gradient of its inputs. Frozen first layers then keep no activations."""
    before, state.probing = state.probing, False
    try:
        yield
    finally:
        state.probing = before


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    before, state.watcher = state.watcher, watcher
    try:
        yield
    finally:
        state.watcher = before
