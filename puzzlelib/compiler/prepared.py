"""The results of Preparations, which last until one of their inputs changes."""

from collections.abc import Callable, Sequence
from typing import Any

from ..opencl import Driver, Tensor


def prepared(function: Callable[..., Sequence[Tensor]], *arguments: Any) -> Sequence[Tensor]:
    """`function(*arguments)`. The results are freed with the first argument, or when memory runs short."""
    first: Tensor = arguments[0]
    uses = first.driver.runtime.derived.setdefault(first._storage, {})
    stamp = [_stamp(each) for each in arguments]
    use = function, first._offset
    if uses.get(use, (None,))[0] != stamp:
        uses.pop(use, None)
        uses[use] = stamp, function(*arguments)
    results: Sequence[Tensor] = uses[use][1]
    return results


def forget_prepared(driver: Driver) -> None:
    """Training is about to outdate them, and needs the memory."""
    driver.runtime.derived.clear()


def _stamp(argument: Any) -> Any:
    if isinstance(argument, Tensor):
        return argument._storage.serial, argument._storage.version, argument._offset, argument.shape
    return argument
