"""The one way to see calls or to take them over: for traces, transactions, export, profiles and dry runs.

An Interceptor overrides the hooks that it needs. `recording.intercepting` installs it for a thread, and
`Runtime.intercepting` for all threads on one device. The innermost is asked first.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .programs import Kernel
from .storage import Storage, TensorBase


class Interceptor:
    is_eager = False  # whether it must see each call's work at once, so that nothing is traced or left lazy

    # These are asked only of a thread's interceptors.

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """An operation, a Function or a public kernel is called. Returns its result, or NotImplemented."""
        return NotImplemented

    def defer(self, primitive: Any, reads: Sequence[Any], writes: Sequence[Any]) -> bool:
        """A primitive is about to be planned (kernels/launch/primitive.py). Says whether it is taken over."""
        return False

    def write(self, tensors: Sequence[Any]) -> None:
        """They are about to be written."""

    def flush(self) -> None:
        """The host is about to wait, so what was held back must be queued."""

    # These are asked of a thread's, then of the Runtime's.

    def allocate(self, runtime: Any, nbytes: int) -> Storage | None:
        return None

    def launch(
        self,
        runtime: Any,
        kernel: Kernel,
        groups: int,
        arguments: Sequence[Any],
        writes: Sequence[Any],
        work: int,
    ) -> bool:
        """Says whether it is taken over."""
        return False

    def queued(self, label: str, first: Any, last: Any) -> None:
        """A launch is in the queue. Its two events differ if it comes in slices."""

    def upload(self, tensor: TensorBase) -> bool:
        """Says whether it is taken over."""
        return False

    def read(self, tensor: Any) -> None:
        """The host is about to read it."""


K = TypeVar("K", bound=Interceptor)
_Hooks = tuple[Callable[..., Any], ...]


class Interceptors:
    """Some of them, innermost first, and for each hook those who override it. So other hooks cost nothing."""

    def __init__(self, *members: Interceptor) -> None:
        def overridden(hook: str) -> _Hooks:
            default = getattr(Interceptor, hook)
            return tuple(getattr(each, hook) for each in members if getattr(type(each), hook) is not default)

        self.members, self.is_eager = members, any(each.is_eager for each in members)
        self.call, self.defer, self.write = map(overridden, ("call", "defer", "write"))
        self.flush, self.allocate, self.launch = map(overridden, ("flush", "allocate", "launch"))
        self.queued, self.upload, self.read = map(overridden, ("queued", "upload", "read"))

    def find(self, kind: type[K]) -> K | None:
        for each in self.members:
            if isinstance(each, kind):
                return each
        return None

    def without(self, unwanted: Interceptor | type) -> "Interceptors":
        """Without this one, or all of this class."""
        is_class = isinstance(unwanted, type)
        kept = [x for x in self.members if not (isinstance(x, unwanted) if is_class else x is unwanted)]  # type: ignore[arg-type]
        return self if len(kept) == len(self.members) else Interceptors(*kept) if kept else NONE

    def within(self, inner: Interceptor) -> "Interceptors":
        return Interceptors(inner, *self.members)


NONE = Interceptors()
