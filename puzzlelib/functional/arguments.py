"""Checks of arguments and inputs that functions share, with each other and with layers."""

from collections.abc import Callable
from typing import Any

from ..errors import ArgumentError
from ..kernels.launch import expect_tensor
from ..opencl import DType, Tensor
from ..opencl.shapes import as_integers


def count(name: str, value: int, least: int = 1) -> int:
    (number,) = as_integers([value], name)
    if number < least:
        raise ArgumentError(f"{name} must be at least {least}, got {value}")
    return number


def as_axis(dim: int | None) -> int:
    if dim is None:
        raise ArgumentError("dim must be given: it is not guessed from the number of axes")
    return dim if type(dim) is int else as_integers([dim], "dim")[0]


def as_type(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def over_batch(function: Callable[..., Any], rank: int, x: Tensor, *args: Any) -> Any:
    """Call `function` on (batch, channels, `rank` spatial axes). As in PyTorch, the batch may be left out."""
    if isinstance(x, Tensor) and len(x.shape) == rank + 2:
        return function(x, *args)
    expect_tensor("the input", x)
    if x.ndim != rank + 1:
        sizes = ("depth", "height", "width")[-rank:]
        raise ArgumentError(f"expected a (batch, channels, {', '.join(sizes)}) input, got shape {x.shape}")
    result = function(x[None], *args)
    return tuple(each[0] for each in result) if isinstance(result, tuple) else result[0]


def refuse(advice: str, /, **arguments: object) -> None:
    """Those of PyTorch's arguments that only keep their place, and must stay None."""
    for name, value in arguments.items():
        if value is not None:
            raise ArgumentError(f"{name} is not supported: {advice}")
