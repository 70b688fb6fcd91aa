"""Entering kernels into PyTorch's dispatcher, and carrying their arguments and results across."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from ..errors import ArgumentError, DTypeError
from ..kernels.pointwise.elementwise import assign, convert
from ..kernels.pointwise.random import Stream
from ..opencl import Tensor, View
from ..opencl.storage import storage_serials
from .device import KEY
from .fallback import KERNELS, decomposed, on_cpu
from .library import Library
from .memory import Declined, expect_writable, our_dtype, ours, place_of, theirs
from .schemas import functional_form, overloads
from .streams import as_tensor, is_stream, stream_in

F = TypeVar("F", bound=Callable[..., Any])

ATEN, OWN = Library("aten", "IMPL"), Library("puzzlelib", "DEF")
_PLAIN = frozenset((int, float, bool, str, type(None)))


def enter(op: Any, function: Callable[..., Any]) -> None:
    KERNELS[op] = with_fallback(op, function)
    ATEN.impl(op, KERNELS[op], KEY)


def with_fallback(op: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """What `function` declines is decomposed. What our launchers refuse goes to the CPU, which takes it or
    raises PyTorch's own error."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (Declined, ArgumentError, DTypeError) as error:
            if hasattr(error, "_is_fault"):  # of an earlier launch
                raise
            cause: Exception = type(error)(str(error))  # without the frames, and their Tensors
        if type(cause) is Declined and not functional_form(op):
            return decomposed(op, *args, **kwargs)
        return on_cpu(op, args, kwargs, cause)

    return kernel


def on_their_tensors(*names: str) -> Callable[[F], F]:
    """Decorates the kernel of these operators, which takes and gives what their schemas say."""

    def register(function: F) -> F:
        for name in names:
            for op in overloads(name):
                enter(op, function)
        return function

    return register


def operator(*names: str, writes: Sequence[int] = ()) -> Callable[[F], F]:
    """The same for a kernel on our Tensors and dtypes, which gets tuples for lists.

    It may overwrite the arguments at `writes`. If that is the first, that is also the result.
    """

    def register(function: F) -> F:
        on_their_tensors(*names)(adapted(function, writes))
        return function

    return register


def adapted(function: Callable[..., Any], writes: Sequence[int] = ()) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        first_new = next(storage_serials)
        given = list(map(argument, args))
        result = function(*given, **{name: argument(each) for name, each in kwargs.items()})
        for index in writes:
            if (tensor := args[index]) is not None and not tensor.is_contiguous():
                expect_writable(tensor)
                assign(place_of(tensor), given[index])
        return args[0] if 0 in writes else _result(result, first_new)

    return kernel


def argument(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, torch.Tensor):
        if value.is_cpu:
            if is_stream(value):
                return stream_in(value)
            raise mixed_devices()
        return ours(value)
    if kind is list or kind is tuple:
        return tuple(map(argument, value))
    if kind is complex:
        raise Declined("no kernel takes complex numbers")
    return our_dtype(value) if kind is torch.dtype else value


def mixed_devices() -> RuntimeError:
    return RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, opencl:0 and cpu!"
    )


def _result(value: Any, first_new: int) -> Any:
    """PyTorch counts on new memory, and some of our operations give their operand back."""
    if isinstance(value, Tensor):
        return theirs(value if value._storage.serial > first_new else convert(value))
    if isinstance(value, View):
        return theirs(value)
    if isinstance(value, Stream):
        return as_tensor(value)
    return tuple([_result(each, first_new) for each in value]) if isinstance(value, tuple | list) else value
