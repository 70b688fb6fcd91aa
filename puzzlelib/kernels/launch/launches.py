"""Launches, which are planned once for each shape."""

import functools
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar, cast

from ...opencl import Kernel, Tensor
from ...opencl.runtime import Argument

P = ParamSpec("P")
R = TypeVar("R")


def planned(function: Callable[P, R]) -> Callable[P, R]:
    """Cache a function from a Target and shapes to what a launch needs, to keep it off the hot path."""
    return cast(Callable[P, R], functools.lru_cache(maxsize=4096)(function))


class Launch(NamedTuple):
    """A kernel for one shape: how many groups run, and the struct that is its last parameter.

    A kernel that does more than pass over its Tensors states the `work` of a group (`watchdog.work_of`), and
    may then run in slices. Its program must use GROUP_ID, and never ask for the size of the launch.
    """

    kernel: Kernel
    groups: int
    parameters: bytes
    work: int = 0

    def __call__(self, *arguments: Argument, writes: tuple[Tensor, ...]) -> None:
        writes[0].driver.runtime.launch(
            self.kernel, self.groups, (*arguments, self.parameters), writes, self.work
        )
