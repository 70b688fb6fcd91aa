"""A writer takes the Graph, the result and the arguments of a call, and returns the name of each output."""

from collections.abc import Callable
from typing import Any, TypeVar

W = TypeVar("W", bound=Callable[..., Any])

# By record.
WRITERS: dict[Any, Callable[..., Any]] = {}


def writes(operation: Any) -> Callable[[W], W]:
    def enter(writer: W) -> W:
        WRITERS[operation] = writer
        return writer

    return enter
