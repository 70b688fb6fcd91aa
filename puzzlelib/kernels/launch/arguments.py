"""Checks of a launcher's arguments."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from ...errors import ArgumentError, DTypeError, GradientError
from ...opencl import Shape, Tensor, recording
from ...opencl.dtypes import BFLOAT16, is_float

P = ParamSpec("P")
R = TypeVar("R")


def unrecorded(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a public kernel, which must refuse a Tensor whose gradient it would silently lose."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        if recording.state.interceptors.call:
            result: R = recording.intercepted(guarded, args, kwargs)
            if result is not NotImplemented:
                return result
        if recording.state.enabled:
            refuse_recorded(f"kernels.{function.__name__}", (*args, *kwargs.values()))
        return function(*args, **kwargs)

    return guarded


def refuse_recorded(kernel: str, arguments: Sequence[Any]) -> None:
    for argument in arguments if recording.state.enabled else ():
        if isinstance(argument, list | tuple):
            refuse_recorded(kernel, argument)
        elif isinstance(argument, Tensor) and argument.requires_grad:
            raise GradientError(
                f"{kernel} records nothing, so the gradient of its argument would be lost. "
                "Call it inside a Function or `with no_grad():`, or pass x.detach()"
            )


def expect_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        advice = getattr(value, "_instead", "use puzzlelib.to_device")
        raise DTypeError(f"{name} must be a Tensor, got {type(value).__name__}: {advice}")


def expect_floats(**tensors: Tensor | None) -> None:
    """All of these must be Tensors of one float type. All but the first may be None."""
    first_name, first = next(iter(tensors.items()))
    expect_tensor(first_name, first)
    assert first is not None
    for name, tensor in tensors.items():
        if tensor is not None:
            expect_tensor(name, tensor)
            if tensor.dtype != first.dtype:
                package = "pz" if tensor.dtype == BFLOAT16 else "np"
                raise DTypeError(
                    f"{first_name} is {first.dtype} but {name} is {tensor.dtype}: "
                    f"convert it with {first_name}.astype({package}.{tensor.dtype})"
                )
    if not is_float(first.dtype):
        raise DTypeError(f"{first_name} must be a float Tensor, got {first.dtype}: use astype(np.float32)")


def expect_shape(name: str, tensor: Tensor | None, shape: Shape) -> None:
    if tensor is not None and tensor.shape != shape:
        raise ArgumentError(f"{name} must have shape {shape}, got {tensor.shape}")


def one_of(name: str, value: R, choices: Sequence[R]) -> R:
    if value not in choices:
        raise ArgumentError(f"{name} is one of {', '.join(map(repr, choices))}, got {value!r}")
    return value
