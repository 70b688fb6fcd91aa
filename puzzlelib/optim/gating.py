"""Work between a Trainer's steps, whose losses the host may not have seen yet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..opencl import Tensor
from ..opencl.intercept import NONE, Interceptor
from ..opencl.recording import bypassing, setting, state


class CheckingFirst(Interceptor):
    """For a user's callback, whose work on the device no gate would stop. A schedule has none."""

    def __init__(self, check: Callable[[], object], is_sound: Callable[[], Tensor]) -> None:
        self._check, self.is_sound = check, is_sound

    def write(self, tensors: Sequence[Any]) -> None:
        state.interceptors = state.interceptors.without(self)
        with setting(interceptors=NONE, layers=(), backward=False, autocast=None):
            self._check()

    def read(self, tensor: Any) -> None:
        self.write(())


@contextmanager
def gated() -> Iterator[Tensor | None]:
    """The block waits for no loss. If it is given a bool, it must change nothing unless that is true."""
    checking = state.interceptors.find(CheckingFirst)
    with bypassing(CheckingFirst):
        yield checking.is_sound() if checking else None
