"""`fuse`: a Python function of Tensor operations as generated kernels."""

import functools
import types
from collections.abc import Callable
from typing import Any

from ...errors import ArgumentError, DTypeError
from ...opencl.views import View
from ..launch import Generated
from ..launch.primitive import perform
from .capture import capture, map_nested
from .passes import Operand, Pass, passes_for


def fuse(function: Callable[..., Any]) -> "Fused":
    """Turn a function of element-wise operations and reductions into one pass over its inputs.

    It takes Tensors, lists of them and plain values, and returns a Tensor or a tuple. Like the other
    kernels, it records nothing. Its Python runs at each call, so nothing in it is frozen.
    """
    if not callable(function):
        raise DTypeError(f"fuse takes a function, got {function!r}")
    return Fused(function)


class Fused:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._name = function, getattr(function, "__name__", type(function).__name__)
        self._latest: tuple[Pass, ...] | None = None

    @property
    def source(self) -> str:
        """The OpenCL C that was generated for the latest call: a function for each pass."""
        if self._latest is None:
            raise ArgumentError(
                f"{self._name} has no source yet: it depends on the arguments, so call it first"
            )
        parts = (
            each.primitive.expression.sources(f"pass{number}") for number, each in enumerate(self._latest, 1)
        )
        return "\n\n".join(text for sources in parts for text in sources if isinstance(text, Generated))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        found = capture(self._name, self._function, args, kwargs)
        passes, buffers, places = passes_for(self._name, found.steps, found.inputs, found.results)
        self._latest = passes
        tensors = {slot: found.tensor(slot) for slot in found.inputs}
        tensors |= {slot: found.like._new(shape, dtype) for slot, shape, dtype in buffers}

        def view_of(operand: Operand) -> View:
            tensor = tensors[operand.slot]
            return View(tensor._view((0,), operand.offset), operand.shape, operand.strides)

        for primitive, reads, sums, stored in passes:
            arguments = [
                view_of(each) if isinstance(each, Operand) else found.number(each, primitive.real)
                for each in reads
            ]
            perform(primitive, arguments, [*(tensors[slot] for slot in sums), *map(view_of, stored)])
        results = (tensors[slot]._view(ref.shape) for slot, ref in zip(places, found.results, strict=True))
        return map_nested(lambda _: next(results), found.returned)
